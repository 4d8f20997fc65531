package readiness

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// Declared is what a kind's controller is known to write.
type Declared int

const (
	// Nothing is declared by a kind that may never get a status.
	Nothing Declared = iota
	// SomeStatus is declared by a column named Ready.
	SomeStatus
	// ReadyCondition is declared by a column that shows it.
	ReadyCondition
)

// DeclaredBy reads a kind's columns. The server describes one by its JSONPath, unless
// the CRD has a description.
func DeclaredBy(columns []metav1.TableColumnDefinition) (d Declared) {
	for _, c := range columns {
		if path := strings.NewReplacer(" ", "", "'", `"`).Replace(c.Description); strings.Contains(path, `.status.conditions[?(@.type=="Ready")]`) {
			return ReadyCondition
		}
		if strings.EqualFold(c.Name, "Ready") {
			d = SomeStatus
		}
	}
	return d
}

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

// observed returns the generation that the status describes, if it says so.
func (s status) observed() (generation int64, found bool) {
	for _, field := range []any{s["observedGeneration"], s.condition("Ready")["observedGeneration"]} {
		if n, err := strconv.ParseInt(fmt.Sprint(field), 10, 64); err == nil && generation == 0 { // some write it as a string
			generation, found = n, true
		}
	}
	return generation, found
}

// byConvention judges a kind that has no rule of its own.
func (s status) byConvention(obj metav1.Object, declared Declared) Result {
	r := s.byConditions(declared)
	observed, found := s.observed()
	if (r.Ready || r.Stalled) && found && observed != obj.GetGeneration() && (observed != 0 || s.condition("Ready") == nil) {
		return unseen(obj)
	}
	return r
}

func (s status) byConditions(declared Declared) Result {
	switch {
	case s.condition("Stalled").is("True"):
		return stalled("%s", s.condition("Stalled"))
	case s.condition("Reconciling").is("True"):
		return waiting("%s", s.condition("Reconciling"))
	case s.condition("Ready") != nil || declared == ReadyCondition:
		return s.needs("Ready")
	case declared == SomeStatus && (s["ready"] == false || statusdiff.IsZero(map[string]any(s))):
		return waiting("its controller has yet to report that it is ready")
	}
	return Result{Ready: true}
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
