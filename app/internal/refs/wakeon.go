package refs

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

// matters reports whether an update wakes the referrers. It does if the predicate cannot say.
func (k Kind) matters(old, obj client.Object) (wakes bool) {
	if k.WakeOn == nil || old.GetUID() != obj.GetUID() {
		return true
	}
	defer func() { wakes = recover() != nil || wakes }()
	old, err1 := k.typed(old)
	obj, err2 := k.typed(obj)
	return err1 != nil || err2 != nil || k.WakeOn.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: obj})
}

// needsContents reports whether a predicate expects whole objects, from whichever watch.
func (k Kind) needsContents() bool { return k.WakeOn != nil && !k.MetadataOnly && !k.Optional }

// typed gives an object of a watch of one namespace the Go type that the cache uses.
func (k Kind) typed(obj client.Object) (client.Object, error) {
	content, untyped := obj.(*unstructured.Unstructured)
	if _, wanted := k.Object.(*unstructured.Unstructured); !untyped || wanted {
		return obj, nil
	}
	obj = k.Object.DeepCopyObject().(client.Object)
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, obj)
}
