package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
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
	// expected has the end of each step without a Check.
	expected map[string]*state.Expected
}

// newPlan finds the points that two runs without faults have in common. Their
// order and names do not depend on how the writes of a step were interleaved.
func newPlan(a, b []stepRecord, extra ...Fault) plan {
	p := plan{steps: a, stable: names(a).Intersection(names(b))}
	for i, step := range a[:min(len(a), len(b))] {
		step.seen = step.seen && b[i].seen
		step.restartable = step.restartable && b[i].restartable
		next := p.after(step.Name)
		points := pointsAt(Point{Step: step.Name}, site{nil, step, next}, extra...)
		inA, inB := p.number(step), p.number(b[i])
		for at, w := range inA {
			if other, both := inB[at]; both {
				w.Watched = w.Watched && other.Watched
				points = append(points, pointsAt(at, site{&w, step, next}, extra...)...)
			}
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
func pointsAt(at Point, s site, extra ...Fault) (points []Point) {
	for name, f := range allFaults() {
		if f.fits(s) && (!isExtra(f) || slices.Contains(extra, name)) {
			at.Fault = name
			points = append(points, at)
		}
	}
	return points
}

// isExtra reports whether f is planned only if [Options.Extra] names it.
func isExtra(f fault) bool {
	_, ok := f.(denial)
	return ok
}

// names returns the names and namespaces of what the operator changed.
func names(steps []stepRecord) sets.Set[string] {
	all := sets.New[string]()
	for _, step := range steps {
		for _, w := range step.Operator {
			if w.Changed {
				all.Insert(w.Namespace, w.Name)
			}
		}
	}
	return all
}

// learnEnds finds how each step without a Check must end.
func learnEnds(a, b []stepRecord) (map[string]*state.Expected, error) {
	ends := map[string]*state.Expected{}
	for i, step := range a[:min(len(a), len(b))] {
		if step.end == nil || b[i].end == nil {
			continue
		}
		if len(names(a)) == 0 {
			return nil, fmt.Errorf("step %q has no Check, and the operator never wrote, so it would prove nothing", step.Name)
		}
		end, err := state.Learn(*step.end, *b[i].end, "without faults")
		if err != nil {
			return nil, fmt.Errorf("step %q needs a Check, since %w", step.Name, err)
		}
		ends[step.Name] = end
	}
	return ends, nil
}
