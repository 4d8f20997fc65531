package children

import (
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
)

// kind is one of Options.Kinds.
type kind struct {
	gvk        schema.GroupVersionKind
	namespaced bool
	empty      client.Object // of the type that is watched
	goType     reflect.Type  // nil if the scheme has none
	check      func(client.Object) readiness.Result
}

func newKind(c client.Client, obj client.Object) (*kind, error) {
	gvk, err := gvkOf(c, obj)
	if err != nil {
		return nil, err
	}
	k := &kind{gvk: gvk, empty: emptyLike(obj, gvk)}
	k.goType = c.Scheme().AllKnownTypes()[gvk]
	switch {
	case k.isSecret() && k.goType == reflect.TypeFor[corev1.Secret]():
		k.empty = emptyLike(&corev1.Secret{}, gvk)
	case k.isSecret():
		k.empty = emptyLike(&unstructured.Unstructured{}, gvk)
	case holdsData(gvk):
		k.empty = emptyLike(&metav1.PartialObjectMetadata{}, gvk)
	}
	k.namespaced, err = c.IsObjectNamespaced(obj)
	return k, err
}

func (k *kind) isSecret() bool { return k.gvk.GroupKind() == schema.GroupKind{Kind: "Secret"} }

func (k *kind) newObject(key client.ObjectKey) client.Object {
	obj := k.empty.DeepCopyObject().(client.Object)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

func holdsData(gvk schema.GroupVersionKind) bool {
	return gvk.Group == "" && (gvk.Kind == "Secret" || gvk.Kind == "ConfigMap")
}

func gvkOf(c client.Client, obj client.Object) (schema.GroupVersionKind, error) {
	if v := reflect.ValueOf(obj); v.Kind() != reflect.Pointer || v.IsNil() {
		return schema.GroupVersionKind{}, errors.New("the object is nil")
	}
	return c.GroupVersionKindFor(obj)
}

func emptyLike(obj client.Object, gvk schema.GroupVersionKind) client.Object {
	empty := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	empty.GetObjectKind().SetGroupVersionKind(gvk)
	return empty
}
