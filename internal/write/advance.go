package write

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// advance gives obj the resourceVersion of reply, unless reply shows that
// somebody else wrote since obj was read. Taking the version regardless would
// let a later Update from obj erase that write.
//
// The caller has checked the status, and has put its own change into obj.
func advance(obj, reply client.Object) {
	if sameMetadata(obj, reply) && sameContent(obj, reply) && newWriters(obj, reply) <= 1 {
		obj.SetResourceVersion(reply.GetResourceVersion())
		if len(obj.GetManagedFields()) > 0 {
			obj.SetManagedFields(reply.GetManagedFields())
		}
	}
}

func sameMetadata(a, b client.Object) bool {
	return a.GetGeneration() == b.GetGeneration() &&
		a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp()) &&
		maps.Equal(a.GetLabels(), b.GetLabels()) &&
		maps.Equal(a.GetAnnotations(), b.GetAnnotations()) &&
		slices.Equal(a.GetFinalizers(), b.GetFinalizers()) &&
		equality.Semantic.DeepEqual(a.GetOwnerReferences(), b.GetOwnerReferences())
}

// sameContent covers what is neither metadata nor status. Where there is a
// generation it speaks for that, so an unsaved spec is not taken for a write.
func sameContent(a, b client.Object) bool {
	if a.GetGeneration() > 0 {
		return true
	}
	content := func(obj client.Object) (map[string]any, error) {
		m, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		m = maps.Clone(m)
		for _, key := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(m, key)
		}
		return m, err
	}
	ca, errA := content(a)
	cb, errB := content(b)
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(ca, cb)
}

// newWriters counts the field managers that wrote after obj was read, us among
// them. It notices writes to fields that the Go type lacks.
func newWriters(obj, reply client.Object) int {
	known := obj.GetManagedFields()
	if len(known) == 0 {
		return 0 // stripped by a cache
	}
	n := 0
	for _, e := range reply.GetManagedFields() {
		if !slices.ContainsFunc(known, func(k metav1.ManagedFieldsEntry) bool {
			return k.Manager == e.Manager && k.Operation == e.Operation && k.Subresource == e.Subresource && k.Time.Equal(e.Time)
		}) {
			n++
		}
	}
	return n
}
