package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

const generatedName = "*"

// plan is what the runs with faults need to know of those without.
type plan struct {
	points []Point
	steps  []stepRecord
	// stable has the names and namespaces that were the same in both runs.
	stable sets.Set[string]
	// unsteady has the writes that only one of the runs made.
	unsteady []Point
	// skipped counts the points that Options.Skip left out.
	skipped int
	ends    map[string]end // by step
}

// end is how a step ended in the two runs without faults.
type end struct {
	a, b     state.Snapshot
	expected *state.Expected // nil if the step waives SameEnd
}

// newPlan finds the points that two runs without faults have in common. Their
// order and names do not depend on how the writes of a step were interleaved.
func newPlan(a, b []stepRecord) plan {
	p := plan{steps: a, stable: names(a).Intersection(names(b))}
	for i, step := range a[:min(len(a), len(b))] {
		step.seen = step.seen && b[i].seen
		step.restartable = step.restartable && b[i].restartable
		next := p.after(step.Name)
		points := pointsAt(Point{Step: step.Name}, site{step: step, next: next})
		inA, inB := p.number(step), p.number(b[i])
		for at, w := range inA {
			if other, both := inB[at]; both {
				w.Watched = w.Watched && other.Watched
				points = append(points, pointsAt(at, site{write: &w, step: step, next: next})...)
			}
		}
		for at := range p.numberReads(step).Intersection(p.numberReads(b[i])) {
			points = append(points, pointsAt(at, site{read: true, step: step, next: next})...)
		}
		slices.SortFunc(points, func(x, y Point) int {
			return cmp.Or(strings.Compare(x.String(), y.String()), strings.Compare(x.Group, y.Group))
		})
		p.points = append(p.points, points...)
		p.unsteady = append(p.unsteady, sets.KeySet(inA).SymmetricDifference(sets.KeySet(inB)).UnsortedList()...)
	}
	return p
}

// after returns the step that follows the named one, or the zero value.
func (p *plan) after(name string) stepRecord {
	next := 1 + slices.IndexFunc(p.steps, func(s stepRecord) bool { return s.Name == name })
	if next == len(p.steps) {
		return stepRecord{}
	}
	return p.steps[next]
}

// number gives each change of a step its point, as yet without a fault.
func (p *plan) number(step stepRecord) map[Point]runner.Write {
	points, counts := map[Point]runner.Write{}, map[Point]int{}
	for _, w := range step.Operator {
		if w.Changed {
			at := p.place(step.Name, w.Request)
			counts[at]++
			at.N = counts[at]
			points[at] = w
		}
	}
	return points
}

// numberReads is number for the reads of a step.
func (p *plan) numberReads(step stepRecord) sets.Set[Point] {
	points, counts := sets.New[Point](), map[Point]int{}
	for _, read := range step.Reads {
		at := p.place(step.Name, read)
		counts[at]++
		at.N = counts[at]
		points.Insert(at)
	}
	return points
}

// notes says what the plan leaves out.
func (p *plan) notes() (notes []string) {
	for _, at := range p.unsteady {
		write := apirequest.Request{Verb: at.Verb, Resource: at.Resource, Subresource: at.Subresource, Namespace: at.Namespace, Name: at.Name}
		notes = append(notes, fmt.Sprintf("not swept, since only one of two runs without faults made it: %s in step %q", trace.Describe(write), at.Step))
	}
	slices.Sort(notes)
	if p.skipped > 0 {
		notes = append(notes, fmt.Sprintf("%d points are skipped", p.skipped))
	}
	return notes
}

// place is the part of a point that one request shows: all but Fault and N.
func (p *plan) place(step string, r apirequest.Request) Point {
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

// pointsAt returns at with each fault that fits its site.
func pointsAt(at Point, s site) (points []Point) {
	for name, f := range allFaults() {
		if f.fits(s) {
			at.Fault = name
			points = append(points, at)
		}
	}
	return points
}

// names returns the names and namespaces of what the operator read or wrote.
func names(steps []stepRecord) sets.Set[string] {
	all := sets.New[string]()
	for _, step := range steps {
		for _, w := range step.Operator {
			all.Insert(w.Namespace, w.Name)
		}
		for _, read := range step.Reads {
			all.Insert(read.Namespace, read.Name)
		}
	}
	return all
}

// learnEnds finds how each step must end.
func learnEnds(a, b []stepRecord) (map[string]end, error) {
	if !slices.ContainsFunc(a, func(s stepRecord) bool { return s.LastChange > 0 }) {
		return nil, errors.New("the operator never changed anything; it must write through the configuration that it is given")
	}
	if !slices.EqualFunc(a, b, func(x, y stepRecord) bool { return x.Name == y.Name }) {
		return nil, errors.New("the two runs without faults had different steps; return the same steps each time")
	}
	ends := map[string]end{}
	for i, step := range a {
		e := end{a: *step.end, b: *b[i].end}
		if step.compared {
			var err error
			if e.expected, err = state.Learn(e.a, e.b, "without faults"); err != nil {
				return nil, fmt.Errorf("%s; make step %q repeatable, or waive %s for it: %w", differsByItself, step.Name, SameEnd, err)
			}
		}
		ends[step.Name] = e
	}
	return ends, nil
}
