// Package readiness judges an object's status, with kstatus.
package readiness

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
)

// Result is the readiness of one version of an object.
type Result struct {
	Ready, Stalled bool
	Message        string
	// OldPods says that Pods of an earlier template may still run.
	OldPods bool
}

// Of judges obj, with check if there is one. A status that describes an earlier
// generation is never ready.
func Of(obj client.Object, kind schema.GroupVersionKind, check func(client.Object) Result) Result {
	if obj.GetDeletionTimestamp() != nil {
		return Result{Message: "it is being deleted"}
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial && check == nil {
		return Result{Ready: true} // its status is not known
	}
	content, err := intent.Contents(obj)
	if err != nil {
		return Result{Message: "its status cannot be read: " + err.Error()}
	}
	u := &unstructured.Unstructured{Object: content}
	if u.GetKind() == "" { // a typed object, of which content is a copy
		u.SetGroupVersionKind(kind)
	}
	r := judge(obj, u, nil)
	old := oldPods(u, r.Ready) // a check may be content with a roll-out that is under way
	if check != nil {
		r = judge(obj, u, check)
	}
	r.OldPods = old
	return r
}

func judge(obj client.Object, u *unstructured.Unstructured, check func(client.Object) Result) Result {
	kind := u.GroupVersionKind()
	if behind(u) {
		return Result{Message: fmt.Sprintf("its controller has yet to see generation %d", u.GetGeneration())}
	}
	if check != nil {
		return check(obj)
	}
	if kind.GroupKind() == (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) {
		u = withPartition(u)
	}
	computed, err := status.Compute(u)
	switch {
	case err != nil:
		return Result{Message: "its status cannot be read: " + err.Error()}
	case computed.Status != status.CurrentStatus:
		return Result{Stalled: computed.Status == status.FailedStatus, Message: computed.Message}
	case kind.GroupKind() == schema.GroupKind{Group: "batch", Kind: "Job"} && condition(u, "Complete")["status"] != "True":
		// For kstatus it is enough that a Job has started. A later stage needs its result.
		return Result{Message: computed.Message}
	}
	return Result{Ready: true}
}

func oldPods(u *unstructured.Unstructured, ready bool) bool {
	field := func(path ...string) any {
		v, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
		return v
	}
	switch u.GroupVersionKind().GroupKind() {
	case schema.GroupKind{Group: "batch", Kind: "Job"}: // its template cannot change
		return false
	case schema.GroupKind{Group: "batch", Kind: "CronJob"}:
		return field("status", "active") != nil
	case schema.GroupKind{Group: "apps", Kind: "StatefulSet"}: // a partition is ready with old Pods
		updated, _ := field("status", "updatedReplicas").(int64)
		all, _ := field("status", "replicas").(int64)
		return !ready || updated < all
	}
	return !ready && field("spec", "template", "spec", "containers") != nil
}

// withPartition spells out the partition 0. The server leaves it out if the strategy
// was named, and kstatus would then judge the same roll-out by other fields.
func withPartition(set *unstructured.Unstructured) *unstructured.Unstructured {
	path := []string{"spec", "updateStrategy", "rollingUpdate", "partition"}
	if _, found, _ := unstructured.NestedFieldNoCopy(set.Object, path...); !found {
		set = set.DeepCopy()
		_ = unstructured.SetNestedField(set.Object, int64(0), path...) // a stored spec has no other type there
	}
	return set
}

func behind(u *unstructured.Unstructured) bool {
	observed, _, _ := unstructured.NestedInt64(u.Object, "status", "observedGeneration")
	if observed == 0 {
		observed, _ = condition(u, "Ready")["observedGeneration"].(int64)
	}
	return observed != 0 && observed < u.GetGeneration()
}

func condition(u *unstructured.Unstructured, conditionType string) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == conditionType {
			return c
		}
	}
	return nil
}
