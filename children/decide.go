package children

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/volumes"
)

// facts are what is known about a listed child and the object that has its name.
type facts struct {
	exists, terminating bool
	relation            marks.Relation
	// adopt says that the child has Adopt, and orphaned that it lacks the owner
	// reference that it should have.
	adopt, orphaned bool
	// changed says that the list asks for other contents, drifted that we have lost
	// a field, and unmarked that one of our marks is wrong.
	changed, drifted, unmarked bool
}

// decide says what to do about a listed child. Failed means that its name is taken.
func decide(f facts) Action {
	switch {
	case !f.exists:
		return Created
	case f.relation == marks.Controlled, f.relation < marks.Likely && !f.adopt:
		return Failed
	case f.terminating:
		return Waiting
	case f.relation != marks.Own || f.orphaned:
		return Adopted
	case f.changed:
		return Updated
	case f.drifted || f.unmarked:
		return Repaired
	}
	return Unchanged
}

// keeps reports whether the child outlives the list and its owner. A policy that
// is misspelt keeps it.
func (p PrunePolicy) keeps() bool { return p != "" && !p.deletes() }

// deletes reports whether even a child that cannot be made again may go.
func (p PrunePolicy) deletes() bool { return p == PruneAlways || p == PruneFirst }

// holdsStorage reports whether deleting an object of that kind deletes data that
// its document does not have.
func holdsStorage(kind schema.GroupKind) bool {
	switch kind {
	case schema.GroupKind{Kind: "PersistentVolumeClaim"}, schema.GroupKind{Kind: "PersistentVolume"}, schema.GroupKind{Kind: "Namespace"},
		schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:
		return true
	}
	return false
}

// prunable says whether a child with the stored policy may be deleted.
func prunable(kind schema.GroupKind, policy PrunePolicy, generated bool) bool {
	return policy.deletes() || policy == "" && !generated && !holdsStorage(kind)
}

// neededByPods reports whether a Pod that names an object of that kind cannot start without it.
func neededByPods(kind schema.GroupKind) bool {
	return kind.Group == "" && (kind.Kind == "ConfigMap" || kind.Kind == "Secret" || kind.Kind == "ServiceAccount")
}

// recreatable returns what would be lost if stored were deleted, and doc created.
func recreatable(child Child, doc *unstructured.Unstructured, stored map[string]any, oldPods bool) error {
	whenDeleted, _, _ := unstructured.NestedString(stored, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	switch {
	case holdsStorage(doc.GroupVersionKind().GroupKind()) && !child.Prune.deletes():
		return errors.New("that would delete its data; PruneAlways allows it")
	case doc.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "PersistentVolumeClaim"} && resizes(doc.Object, stored):
		return errors.New("a new size or attributes class is no reason to delete its data")
	case whenDeleted == "Delete" && !child.KeepPods:
		return errors.New("its claims would be deleted with it; set KeepPods")
	case !child.KeepPods:
		return nil
	case !claimTemplates(stored).IsSuperset(claimTemplates(doc.Object)):
		return errors.New("the Pods that it keeps cannot gain a volume; drop KeepPods")
	}
	was, is := selectorOf(stored), selectorOf(doc.Object)
	podLabels, _, _ := unstructured.NestedStringMap(intent.PodTemplate(stored), "metadata", "labels")
	if is.String() != was.String() && (oldPods || !is.Matches(labels.Set(podLabels))) {
		return errors.New("the new selector would not find all the Pods that it keeps; first roll out the new labels in the Pod template alone")
	}
	return nil
}

// claimTemplates returns the names of a StatefulSet's claim templates.
func claimTemplates(workload map[string]any) sets.Set[string] {
	set, _ := volumes.Typed(&unstructured.Unstructured{Object: workload}) // another kind has none
	return sets.KeySet(volumes.SizesOf(set))
}

// resizes reports whether a claim asks for what can change in place, if only once it is bound.
func resizes(doc, stored map[string]any) bool {
	var want, have corev1.PersistentVolumeClaim
	if errors.Join(runtime.DefaultUnstructuredConverter.FromUnstructured(doc, &want), runtime.DefaultUnstructuredConverter.FromUnstructured(stored, &have)) != nil {
		return true
	}
	return !want.Spec.Resources.Requests.Storage().Equal(*have.Spec.Resources.Requests.Storage()) ||
		!ptr.Equal(want.Spec.VolumeAttributesClassName, have.Spec.VolumeAttributesClassName)
}

// selectorOf matches everything if the workload has no valid selector.
func selectorOf(workload map[string]any) labels.Selector {
	var spec metav1.LabelSelector
	field, _, _ := unstructured.NestedMap(workload, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(field, &spec) == nil {
		if selector, err := metav1.LabelSelectorAsSelector(&spec); err == nil {
			return selector
		}
	}
	return labels.Everything()
}
