package status

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Dependent is a condition that Ready depends on.
type Dependent struct {
	Type string
	// Negative marks a condition such as Degraded, which is healthy when False.
	// By default a dependent is healthy when True.
	Negative bool
}

// Summarize sets Ready in memory from dependents, which are in order of
// priority, and reports whether it is True. A dependent that is missing is
// added, as Unknown.
//
// The first unhealthy dependent makes Ready False, with its reason and message.
// Failing that, the first that is Unknown or from an older generation makes it
// Unknown. Otherwise it is True.
func Summarize(obj Object, dependents ...Dependent) bool {
	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: "Succeeded"}
	for _, d := range dependents {
		if meta.FindStatusCondition(obj.GetConditions(), d.Type) == nil {
			Set(obj, d.Type, metav1.ConditionUnknown, "Pending", d.Type+" is not known yet")
		}
		c := *meta.FindStatusCondition(obj.GetConditions(), d.Type)
		if c.ObservedGeneration != obj.GetGeneration() {
			c.Status, c.Reason = metav1.ConditionUnknown, "Pending"
			c.Message = fmt.Sprintf("%s is not known for generation %d yet", d.Type, obj.GetGeneration())
		}
		known := c.Status == metav1.ConditionTrue || c.Status == metav1.ConditionFalse
		switch {
		case !known && ready.Status == metav1.ConditionTrue:
			ready.Status, ready.Reason, ready.Message = metav1.ConditionUnknown, c.Reason, c.Message
		case known && (c.Status == metav1.ConditionTrue) == d.Negative && ready.Status != metav1.ConditionFalse:
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, c.Reason, c.Message
		}
	}
	Set(obj, Ready, ready.Status, ready.Reason, ready.Message)
	return ready.Status == metav1.ConditionTrue
}
