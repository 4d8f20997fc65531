package status

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/valid"
)

// The condition types of the kstatus conventions, and Paused. All but Ready are
// present only while they are true.
const (
	Ready       = "Ready"
	Reconciling = "Reconciling"
	Stalled     = "Stalled"
	Paused      = "Paused"
)

// Object is an API object with standard conditions. Its package needs no import
// of this one. For an unstructured object see [Unstructured].
type Object interface {
	GetGeneration() int64
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

// Set sets a condition in memory, stamped with the generation of obj, which is
// the one that the work saw. A message over 32768 bytes is cut, and a reason
// that the server would refuse is repaired. If obj has the type more than once,
// only the first stays.
func Set(obj Object, conditionType string, status metav1.ConditionStatus, reason, message string) {
	conditions := obj.GetConditions()
	count := len(conditions)
	ofType := func(c metav1.Condition) bool { return c.Type == conditionType }
	if next := slices.IndexFunc(conditions, ofType) + 1; slices.ContainsFunc(conditions[next:], ofType) {
		conditions = slices.Concat(conditions[:next], slices.DeleteFunc(slices.Clone(conditions[next:]), ofType))
	}
	changed := meta.SetStatusCondition(&conditions, metav1.Condition{
		Type:               conditionType,
		Status:             status,
		ObservedGeneration: obj.GetGeneration(),
		Reason:             valid.Reason(reason, valid.MaxReason),
		Message:            valid.Cut(message, valid.MaxMessage),
	})
	if changed || len(conditions) != count {
		obj.SetConditions(conditions)
	}
}

// Remove removes conditions in memory.
func Remove(obj Object, conditionTypes ...string) {
	unwanted := func(c metav1.Condition) bool { return slices.Contains(conditionTypes, c.Type) }
	if conditions := obj.GetConditions(); slices.ContainsFunc(conditions, unwanted) {
		obj.SetConditions(slices.DeleteFunc(slices.Clone(conditions), unwanted))
	}
}

// IsTrue reports whether a condition is true for the current generation of obj.
// Straight after an edit of the spec, a Ready from before the edit is not.
func IsTrue(obj Object, conditionType string) bool {
	c := meta.FindStatusCondition(obj.GetConditions(), conditionType)
	return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == obj.GetGeneration()
}
