package app

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/status"
)

// Reportable is what [ReportConditions] needs of a type.
type Reportable interface {
	status.Object
	GetDeletionTimestamp() *metav1.Time
	SetObservedGeneration(int64)
}

// ReportConditions reports an outcome in the kstatus conventions.
// The observed generation advances on Succeeded and Stalled.
//
// It is the default Report. Call it from your own to add fields, or to declare
// dependents: success then makes the object Ready only if they are all healthy,
// and leaves it Reconciling otherwise.
func ReportConditions(obj Reportable, o Outcome, dependents ...status.Dependent) {
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	set := func(conditionType string, s metav1.ConditionStatus) {
		status.Set(obj, conditionType, s, o.Reason, o.Message)
	}
	if o.State == Paused || o.State == Canceled {
		if meta.FindStatusCondition(obj.GetConditions(), status.Ready) == nil {
			set(status.Ready, unknown)
		}
		set(status.Paused, yes)
		status.Remove(obj, status.Reconciling)
		return
	}

	healthy := len(dependents) == 0 || status.Summarize(obj, dependents...)
	abnormal := status.Reconciling
	switch {
	case o.State == Succeeded && obj.GetDeletionTimestamp() != nil:
		status.Set(obj, status.Ready, no, "CleanedUp", "waiting for other finalizers")
		abnormal = ""
	case o.State == Succeeded && healthy:
		set(status.Ready, yes)
		abnormal = ""
	case o.State == Succeeded:
		ready := meta.FindStatusCondition(obj.GetConditions(), status.Ready)
		o.Reason, o.Message = ready.Reason, ready.Message
	case o.State == Running:
		set(status.Ready, unknown)
	case o.State == Stalled:
		set(status.Ready, no)
		abnormal = status.Stalled
	default:
		set(status.Ready, no)
	}
	for _, conditionType := range [...]string{status.Reconciling, status.Stalled, status.Paused} {
		if conditionType == abnormal {
			set(conditionType, yes)
		} else {
			status.Remove(obj, conditionType)
		}
	}
	if o.State == Succeeded || o.State == Stalled {
		obj.SetObservedGeneration(obj.GetGeneration())
	}
}

func reportable(obj client.Object) (Reportable, bool) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return reportableUnstructured{status.Unstructured(u), u}, true
	}
	r, ok := obj.(Reportable)
	return r, ok
}

type reportableUnstructured struct {
	status.Object
	u *unstructured.Unstructured
}

func (r reportableUnstructured) GetDeletionTimestamp() *metav1.Time {
	return r.u.GetDeletionTimestamp()
}

func (r reportableUnstructured) SetObservedGeneration(generation int64) {
	// This cannot fail: setting a condition has made the status an object.
	_ = unstructured.SetNestedField(r.u.Object, generation, "status", "observedGeneration")
}

// conditionsOf returns the conditions of obj, and whether its type has any.
func conditionsOf(obj client.Object) ([]metav1.Condition, bool) {
	if r, ok := reportable(obj); ok {
		return r.GetConditions(), true
	}
	return nil, false
}

// history reads what an earlier process left in the status of obj.
func history(obj, empty client.Object) schedule.History {
	conditions, canHave := conditionsOf(obj)
	if statusdiff.Identical(obj, empty) || canHave && len(conditions) == 0 {
		return schedule.History{NewGeneration: true}
	}
	if ready := meta.FindStatusCondition(conditions, status.Ready); ready != nil {
		return schedule.History{
			NewGeneration: ready.ObservedGeneration != obj.GetGeneration(),
			Unfinished:    meta.IsStatusConditionTrue(conditions, status.Reconciling) || meta.IsStatusConditionTrue(conditions, status.Paused),
		}
	}
	o, ok := obj.(interface{ GetObservedGeneration() int64 })
	return schedule.History{NewGeneration: ok && o.GetObservedGeneration() != obj.GetGeneration()}
}
