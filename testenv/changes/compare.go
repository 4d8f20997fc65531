package changes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// differences returns those that tell of more than the way by which got came about.
func (c *cast) differences(want *state.Expected, got *state.Snapshot) []state.Difference {
	return slices.DeleteFunc(want.Differences(*got), func(d state.Difference) bool { return c.isChildStatus(d) || isOfThePast(d) })
}

// isOfThePast reports whether a difference shows only how often, or when, an object was written.
func isOfThePast(d state.Difference) bool {
	is, want := strings.Trim(d.Is, `"`), strings.Trim(d.Want, `"`)
	n, notIs := strconv.ParseInt(is, 10, 64)
	m, notWant := strconv.ParseInt(want, 10, 64)
	if notIs == nil && notWant == nil {
		unixTimes := time.Since(time.Unix(m, 0)).Abs() < 10*365*24*time.Hour && max(n-m, m-n) < 3600 && matches(`(?i)time|at("\])?$|expir|after`, d.Path)
		return unixTimes || matches(`(?i)generation("\])?$`, d.Path)
	}
	a, notIs := time.Parse(time.RFC3339, is)
	b, notWant := time.Parse(time.RFC3339, want)
	return (notIs == nil && notWant == nil && a.Sub(b).Abs() < time.Hour) || // such as an expiry
		(strings.HasSuffix(d.Path, ".message") && matches(`(?i)generation`, is) && matches(`(?i)generation`, want)) ||
		(is == "<time>" && d.Want == state.Absent) || (d.Want == state.AnyNodePort && d.Is != state.Absent)
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// isChildStatus reports whether a field is one that a cluster's controllers write.
func (c *cast) isChildStatus(d state.Difference) bool {
	return plan.Within(d.Path, ".status") && !c.isSubject(d.Object)
}

// compare returns what differs from a new installation. The samples' own fields are
// apart, since their status repeats what is wrong elsewhere. An operator may write a
// sample's spec back in any form, so a field of it counts only if it is among rewritten.
func (c *cast) compare(want *state.Expected, got *state.Snapshot, rewritten []state.Difference) (children, own []symptom) {
	for _, d := range c.differences(want, got) {
		inSpec := c.isSubject(d.Object) && plan.Within(d.Path, ".spec")
		if inSpec && !slices.ContainsFunc(rewritten, func(r state.Difference) bool { return r.Object == d.Object && r.Path == d.Path }) {
			continue
		}
		kind := Stale
		switch {
		case d.Want == state.Absent:
			kind = LeftOver
		case d.Is == state.Absent:
			kind = Missing
		}
		// A name may end in a number, a hash or what the server generated.
		stem := regexp.MustCompile(`-(\d+|[0-9a-f]{6,}|[b-df-hj-np-tv-xz2-9]{5,})$`).ReplaceAllString(d.Object.Name, "")
		s := symptomAt(kind, d.Object, Detail{Path: d.Path, Is: d.Is, Want: d.Want}, d.Object.Resource+" "+cmp.Or(withoutIndexes(d.Path), stem))
		if c.isSubject(d.Object) && !inSpec && !plan.Within(d.Path, ".metadata.finalizers") {
			own = append(own, s)
		} else {
			children = append(children, s)
		}
	}
	// A hash in an annotation is seldom the cause, so it does not lead the list.
	leads := func(s symptom) bool { return !strings.Contains(s.Path, ".metadata.annotations") }
	slices.SortStableFunc(children, func(a, b symptom) int { return trueFirst(leads(a), leads(b)) })
	return children, own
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

// complaint returns what the status of an object says against its spec, if anything.
func complaint(in *state.Snapshot, id state.ID) string {
	for _, condition := range []string{"Ready", "Available", "Stalled", "Degraded", "Failed", "Error", "Paused"} {
		at := ".status.conditions[" + condition + "]"
		if status := in.Value(id, at, ".status"); status != "" && (status == `"True"`) != (condition == "Ready" || condition == "Available") {
			return fmt.Sprintf("%s is %s for the reason %s", condition, status, cmp.Or(in.Value(id, at, ".reason"), `""`))
		}
	}
	const bad = `(?i)^false$|fail|error|invalid|degraded|pending|waiting|missing|not ?ready|paused|suspended`
	for _, name := range []string{".ready", ".phase", ".state"} {
		if value := in.Value(id, ".status", name); matches(bad, value) {
			return "status" + name + " is " + value
		}
	}
	return ""
}
