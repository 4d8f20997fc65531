package changes

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// differences returns those that tell of more than the way by which got came about.
func (c *cast) differences(want *state.Expected, got *state.Snapshot) []state.Difference {
	counter := regexp.MustCompile(`(?i)generation("\])?$`)
	return slices.DeleteFunc(want.Differences(*got), func(d state.Difference) bool {
		return c.isChildStatus(d) ||
			(counter.MatchString(d.Path) && !strings.HasSuffix(d.Path, ".observedGeneration")) ||
			(d.Is == `"<time>"` && d.Want == state.Absent) // when something was last updated
	})
}

// isChildStatus reports whether a field is one that a cluster's controllers write.
func (c *cast) isChildStatus(d state.Difference) bool {
	return plan.Within(d.Path, ".status") && !c.isSubject(d.Object)
}

// compare returns what differs from a new installation. The samples' own fields are
// apart, since their status repeats what is wrong elsewhere.
func (c *cast) compare(want *state.Expected, got *state.Snapshot) (children, own []symptom) {
	for _, d := range c.differences(want, got) {
		kind := Stale
		switch {
		case d.Want == state.Absent:
			kind = LeftOver
		case d.Is == state.Absent:
			kind = Missing
		}
		s := symptomAt(kind, d.Object, Detail{Path: d.Path, Is: d.Is, Want: d.Want}, d.Object.Resource+" "+withoutIndexes(d.Path))
		if c.isSubject(d.Object) && !plan.Within(d.Path, ".metadata.finalizers") {
			own = append(own, s)
		} else {
			children = append(children, s)
		}
	}
	// A hash in an annotation is seldom the cause, so it does not lead the list.
	slices.SortStableFunc(children, func(a, b symptom) int { return rank(a) - rank(b) })
	return children, own
}

func rank(s symptom) int {
	if strings.Contains(s.Path, ".metadata.annotations") {
		return 1
	}
	return 0
}

// hasEffect reports whether two specs give different clusters, apart from copies of the spec.
func (c *cast) hasEffect(one *state.Expected, other *state.Snapshot) bool {
	return slices.ContainsFunc(c.differences(one, other), func(d state.Difference) bool {
		echo := strings.Contains(strings.ToLower(d.Path), "last-applied")
		return !echo && (!c.isSubject(d.Object) || plan.Within(d.Path, ".status"))
	})
}

// leaks returns what has outlasted the samples. If one of them is still there, the
// rest waits for it. Without a garbage collector, garbage is no leak.
func (c *cast) leaks(before, after *state.Snapshot, collects bool) []symptom {
	was, _ := state.Learn(*before, *before, "") // A run agrees with itself.
	var held, left []symptom
	for _, d := range was.Differences(*after) {
		s := symptomAt(Leak, d.Object, Detail{Message: "is still there"}, string(Leak)+d.Object.Resource)
		switch {
		case d.Want != state.Absent, d.Garbage && !collects:
		case c.isSubject(d.Object):
			s.Message += ", held by the finalizer " + after.Value(d.Object, ".metadata.finalizers", "[0]")
			held = append(held, s)
		case d.Path == "":
			left = append(left, s)
		case plan.Within(d.Path, ".metadata.finalizers"):
			s.Path, s.Message = d.Path, "is still "+d.Is
			left = append(left, s)
		}
	}
	if len(held) > 0 {
		return held
	}
	return left
}

// readiness returns whether an object says that it is ready or available, and else its reason.
func readiness(in *state.Snapshot, id state.ID) (ready bool, reason string) {
	for _, condition := range []string{".status.conditions[Ready]", ".status.conditions[Available]"} {
		if status := in.Value(id, condition, ".status"); status != "" {
			return status == `"True"`, in.Value(id, condition, ".reason")
		}
	}
	return false, ""
}
