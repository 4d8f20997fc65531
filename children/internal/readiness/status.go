package readiness

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// status is that of any kind. A field of the wrong type counts as absent.
type status map[string]any

func statusOf(obj client.Object) status {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		s, _ := u.Object["status"].(map[string]any)
		return s
	}
	s, _ := statusdiff.Of(obj) // the type may have none
	return s
}

type condition map[string]any

func (s status) condition(conditionType string) condition {
	conditions, _ := s["conditions"].([]any)
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == conditionType {
			return c
		}
	}
	return nil
}

func (c condition) is(status string) bool { return c["status"] == status }

func (c condition) String() string {
	text := fmt.Sprint(c["type"], " is ", c["status"])
	for _, field := range []string{"message", "reason"} {
		if why, _ := c[field].(string); why != "" {
			return text + ": " + why
		}
	}
	return text
}

// observed returns the oldest generation that the status says it describes, at its top
// or in a condition that decides.
func (s status) observed(declared Declared) (generation int64, found bool) {
	parts := []map[string]any{s, s.condition(s.decisive(declared))}
	if c := s.condition("Stalled"); c.is("True") {
		parts = append(parts, c)
	}
	for _, part := range parts {
		n, err := strconv.ParseInt(fmt.Sprint(part["observedGeneration"]), 10, 64) // some write it as a string
		if err == nil && (generation == 0 || n != 0 && n < generation) {
			generation, found = n, true
		}
	}
	return generation, found
}

// decisive returns the type of the condition that must be true, if there is one.
func (s status) decisive(declared Declared) string {
	if s.condition("Ready") != nil {
		return "Ready"
	}
	return declared.condition
}

// byConvention judges a kind that has no rule of its own.
func (s status) byConvention(obj client.Object, declared Declared) Result {
	r, decisive := Result{Ready: true}, s.decisive(declared)
	switch {
	case s.condition("Stalled").is("True"):
		r = stalled("%s", s.condition("Stalled"))
	case s.condition("Reconciling").is("True"):
		r = waiting("%s", s.condition("Reconciling"))
	case decisive != "":
		r = s.needs(decisive)
	case declared.column:
		r = s.byColumn(obj, declared.field)
	}
	observed, found := s.observed(declared)
	if (r.Ready || r.Stalled) && found && observed != obj.GetGeneration() && (observed != 0 || decisive == "") {
		return unseen(obj)
	}
	return r
}

// needs judges a kind that is ready with one condition, and stalled with any of the failures.
func (s status) needs(success string, failures ...string) Result {
	for _, failure := range failures {
		if c := s.condition(failure); c.is("True") {
			return stalled("%s", c)
		}
	}
	switch c := s.condition(success); {
	case c == nil:
		return waiting("its controller has yet to set the condition %s", success)
	case !c.is("True"):
		return waiting("%s", c)
	}
	return Result{Ready: true}
}

func (s status) definition() Result {
	if c := s.condition("NamesAccepted"); c.is("False") {
		return stalled("%s", c)
	}
	return s.needs("Established")
}
