package inbox

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/status"
)

// Older reports whether resourceVersion a is known to be older than b.
func Older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// Between returns the changes from old to obj that no write of ours can have made.
func Between(old, obj client.Object) Reason {
	var r Reason
	if Older(obj.GetResourceVersion(), old.GetResourceVersion()) || obj.GetGeneration() < old.GetGeneration() {
		r |= Restored
	}
	switch {
	case (old.GetDeletionTimestamp() == nil) != (obj.GetDeletionTimestamp() == nil):
		r |= Deleted // which also raises the generation
	case old.GetGeneration() != obj.GetGeneration() || !sameSpec(old, obj):
		r |= SpecChanged
	}
	if !maps.Equal(old.GetLabels(), obj.GetLabels()) || !maps.Equal(old.GetAnnotations(), obj.GetAnnotations()) ||
		!reflect.DeepEqual(old.GetOwnerReferences(), obj.GetOwnerReferences()) {
		r |= MetadataChanged
	}
	return r
}

// sameSpec compares all but the metadata and the status. The generation alone
// will not do: a Service has none, and after a restore one number can stand for
// two specs.
func sameSpec(old, obj client.Object) bool {
	obj = obj.DeepCopyObject().(client.Object)
	statusdiff.Share(obj, old)
	obj.GetObjectKind().SetGroupVersionKind(old.GetObjectKind().GroupVersionKind())
	switch obj := obj.(type) {
	case *unstructured.Unstructured:
		obj.Object["metadata"] = old.(*unstructured.Unstructured).Object["metadata"]
	case metav1.ObjectMetaAccessor:
		*objectMeta(obj) = *objectMeta(old.(metav1.ObjectMetaAccessor))
	default:
		return true // its metadata cannot be set aside, so the generation must do
	}
	return reflect.DeepEqual(old, obj)
}

func objectMeta(obj metav1.ObjectMetaAccessor) *metav1.ObjectMeta {
	return obj.GetObjectMeta().(*metav1.ObjectMeta)
}

// statusUndone reports whether obj lacks a status field or a condition that
// expected has, or differs in a condition that reports the outcome of a reconcile.
// Another writer's additions, and its edits to other values, do not count.
func statusUndone(expected, obj client.Object) bool {
	if statusdiff.Identical(expected, obj) {
		return false
	}
	want, err1 := statusdiff.Of(expected)
	got, err2 := statusdiff.Of(obj)
	if err1 != nil || err2 != nil {
		return false // neither can have come from the server
	}
	wantConditions, gotConditions := conditions(want), conditions(got)
	for conditionType := range wantConditions {
		if _, ok := gotConditions[conditionType]; !ok {
			return true
		}
	}
	return lacks(want, got) || slices.ContainsFunc([]string{status.Ready, status.Reconciling, status.Stalled, status.Paused},
		func(conditionType string) bool { return wantConditions[conditionType] != gotConditions[conditionType] })
}

// condition is the part of one that is stored just as it was sent.
type condition struct {
	status     string
	generation int64
}

func conditions(tree statusdiff.Tree) map[string]condition {
	list, _ := tree["conditions"].([]any)
	byType := make(map[string]condition, len(list))
	for _, item := range list {
		fields, _ := item.(statusdiff.Tree)
		conditionType, _ := fields["type"].(string)
		var c condition
		c.status, _ = fields["status"].(string)
		c.generation, _ = fields["observedGeneration"].(int64)
		byType[conditionType] = c
	}
	return byType
}

// lacks reports whether a field that is set in want is not set in got. A Go type
// shows a removed field as its zero value.
func lacks(want, got statusdiff.Tree) bool {
	for name, value := range want {
		if nested, ok := value.(statusdiff.Tree); ok {
			if gotNested, _ := got[name].(statusdiff.Tree); lacks(nested, gotNested) {
				return true
			}
		} else if isSet(value) && !isSet(got[name]) {
			return true
		}
	}
	return false
}

func isSet(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0
	}
	return value != nil && !reflect.ValueOf(value).IsZero()
}
