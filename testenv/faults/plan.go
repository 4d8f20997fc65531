package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

const (
	verbCall      = "call"
	generatedName = "*"
)

// write is a request of the operator's that changed something.
type write struct {
	apirequest.Request
	created bool // the object did not exist before
	watched bool // the operator had a watch on the resource
}

// stepRecord is what a run saw during one step.
type stepRecord struct {
	name   string
	writes []write
	// seen: a watch of the operator's reported the step's Do.
	seen bool
	// finalized: Do only deleted, and a finalizer held an object that then went.
	finalized bool
	// recreates: Do created an object that the step before deleted outright.
	recreates bool
	// accepted has the operator's writes that the server took, with or without effect.
	accepted []string
	// lastWrite is the time from began to the last of writes.
	began     time.Time
	lastWrite time.Duration
	// restartable: the step asks for a [Restart], and the operator was running.
	restartable bool
	// end is the cluster after a step without a Check.
	end *state.Snapshot
}

// plan is what the runs with faults need to know of those without.
type plan struct {
	points []Point
	// stable has the names and namespaces that were the same in both runs.
	stable sets.Set[string]
	// longGap has the steps whose gap lasts through the next step's Do.
	longGap sets.Set[string]
	// unsteady has the writes that only one of the runs made.
	unsteady []Point
	// expected has the end of each step without a Check.
	expected map[string]*state.Expected
}

// newPlan finds the points that two runs without faults have in common. Their
// order and names do not depend on how the writes of a step were interleaved.
func newPlan(a, b []stepRecord, extra ...Fault) plan {
	p := plan{stable: names(a).Intersection(names(b)), longGap: sets.New[string]()}
	for i := range min(len(a), len(b)) {
		var next stepRecord
		if i+1 < len(a) {
			next = a[i+1]
		}
		inA, inB := p.number(a[i]), p.number(b[i])
		for at, w := range inA {
			other, both := inB[at]
			if !both {
				p.unsteady = append(p.unsteady, at)
				continue
			}
			delete(inB, at)
			w.watched = w.watched && other.watched
			for _, at.Fault = range faultsAt(w, next, extra...) {
				p.points = append(p.points, at)
			}
		}
		for at := range inB {
			p.unsteady = append(p.unsteady, at)
		}
		if a[i].restartable && b[i].restartable {
			p.points = append(p.points, Point{Step: a[i].name, Fault: Restart})
		}
		if a[i].seen && b[i].seen {
			p.points = append(p.points, Point{Step: a[i].name, Fault: Gap})
			if next.recreates {
				p.longGap.Insert(a[i].name)
			}
		}
	}
	step := func(at Point) int {
		return slices.IndexFunc(a, func(s stepRecord) bool { return s.name == at.Step })
	}
	slices.SortFunc(p.points, func(x, y Point) int {
		return cmp.Or(step(x)-step(y), strings.Compare(x.String(), y.String()), strings.Compare(x.Group, y.Group))
	})
	return p
}

// learnEnds finds how each step without a Check must end.
func learnEnds(a, b []stepRecord) (map[string]*state.Expected, error) {
	ends := map[string]*state.Expected{}
	for i, step := range a[:min(len(a), len(b))] {
		if step.end == nil || b[i].end == nil {
			continue
		}
		if len(names(a)) == 0 {
			return nil, fmt.Errorf("step %q has no Check, and the operator never wrote, so it would prove nothing", step.name)
		}
		var err error
		if ends[step.name], err = state.Learn(*step.end, *b[i].end); err != nil {
			return nil, fmt.Errorf("step %q needs a Check, since %w", step.name, err)
		}
	}
	return ends, nil
}

func faultsAt(w write, next stepRecord, extra ...Fault) []Fault {
	faults := []Fault{CrashBefore, CrashAfter, LostReply, ServerError}
	if next.finalized {
		faults = append(faults, Outage)
	}
	if w.Resource != "" { // It is an HTTP request.
		faults = append(faults, Throttled)
	}
	if w.Verb == verbCall {
		return faults
	}
	faults = append(faults, sets.List(sets.New(extra...))...)
	if !w.created && w.Name != "" {
		faults = append(faults, Conflict)
	}
	if w.watched {
		faults = append(faults, Lag)
	}
	return faults
}

func names(steps []stepRecord) sets.Set[string] {
	all := sets.New[string]()
	for _, step := range steps {
		for _, w := range step.writes {
			all.Insert(w.Namespace, w.Name)
		}
	}
	return all
}

// number gives each write of a step its point, as yet without a fault.
func (p plan) number(step stepRecord) map[Point]write {
	points := map[Point]write{}
	counts := map[Point]int{}
	for _, w := range step.writes {
		at := p.place(step.name, w.Request)
		counts[at]++
		at.N = counts[at]
		points[at] = w
	}
	return points
}

// place is the part of a point that one request shows: all but Fault and N.
func (p plan) place(step string, r apirequest.Request) Point {
	at := Point{
		Step: step, Verb: r.Verb, Group: r.Group, Resource: r.Resource, Subresource: r.Subresource,
		Namespace: r.Namespace, Name: r.Name,
	}
	if r.Namespace != "" && !p.stable.Has(r.Namespace) {
		at.Namespace = generatedName
	}
	if (r.Name != "" && !p.stable.Has(r.Name)) || (r.Name == "" && r.Verb == "create") {
		at.Name = generatedName
	}
	return at
}
