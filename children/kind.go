package children

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// kind is one of Options.Kinds or OptionalKinds.
type kind struct {
	gvk        schema.GroupVersionKind
	namespaced bool
	empty      client.Object // of the type that is watched
	goType     reflect.Type  // nil if the scheme has none
	readiness  readiness.Kind
	converter  intent.Converter
	// watchStatus says that the kind is in Options.WatchStatus.
	watchStatus bool
	// optional is nil for one of Options.Kinds. Until that says that the kind is
	// present, neither namespaced nor its columns are known.
	optional *optional
}

func newKind(c client.Client, obj client.Object, isOptional bool) (*kind, error) {
	gvk, err := gvkOf(c, obj)
	if err != nil {
		return nil, err
	}
	k := &kind{gvk: gvk, empty: emptyLike(obj, gvk), readiness: readiness.Kind{GroupKind: gvk.GroupKind()}}
	k.goType = c.Scheme().AllKnownTypes()[gvk]
	switch {
	case k.isSecret() && k.goType == reflect.TypeFor[corev1.Secret]():
		k.empty = emptyLike(&corev1.Secret{}, gvk)
	case k.isSecret():
		k.empty = emptyLike(&unstructured.Unstructured{}, gvk)
	case holdsData(gvk):
		k.empty = emptyLike(&metav1.PartialObjectMetadata{}, gvk)
	}
	if isOptional {
		k.optional = newOptional()
		return k, nil
	}
	k.namespaced, err = c.IsObjectNamespaced(obj)
	return k, err
}

func (k *kind) isSecret() bool { return k.gvk.GroupKind() == schema.GroupKind{Kind: "Secret"} }

func (k *kind) builtIn() bool {
	return k.goType != nil && strings.HasPrefix(k.goType.PkgPath(), "k8s.io/api/")
}

func (k *kind) newObject(key client.ObjectKey) client.Object {
	obj := k.empty.DeepCopyObject().(client.Object)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// kinds says what a child may be, and where.
type kinds struct {
	client     client.Client
	all        []*kind
	namespaces []string // nil for all
}

func newKinds(c client.Client, opts Options, namespaces []string) (kinds, error) {
	ks := kinds{client: c, namespaces: namespaces}
	for i, obj := range slices.Concat(opts.Kinds, opts.OptionalKinds) {
		k, err := newKind(c, obj, i >= len(opts.Kinds))
		switch {
		case err != nil && i >= len(opts.Kinds):
			return ks, fmt.Errorf("Options.OptionalKinds[%d]: %w", i-len(opts.Kinds), err)
		case meta.IsNoMatchError(err):
			return ks, fmt.Errorf("Options.Kinds[%d]: %w; a kind that may be absent belongs in OptionalKinds", i, err)
		case err != nil:
			return ks, fmt.Errorf("Options.Kinds[%d]: %w", i, err)
		}
		if ks.find(k.gvk.GroupKind()) != nil {
			return ks, fmt.Errorf("Options.Kinds has %s twice", k.gvk.GroupKind())
		}
		ks.all = append(ks.all, k)
	}
	for _, obj := range opts.WatchStatus {
		k, err := ks.of(obj)
		if err != nil {
			return ks, fmt.Errorf("Options.WatchStatus: %w", err)
		}
		if _, partial := k.empty.(*metav1.PartialObjectMetadata); partial || k.isSecret() {
			return ks, fmt.Errorf("Options.WatchStatus has %s, of which only the metadata is watched", k.gvk.GroupKind())
		}
		k.watchStatus = true
	}
	for obj, check := range opts.Readiness {
		k, err := ks.of(obj)
		if err != nil {
			return ks, fmt.Errorf("Options.Readiness: %w", err)
		}
		if k.readiness.Check != nil {
			return ks, fmt.Errorf("Options.Readiness has %s twice", k.gvk.GroupKind())
		}
		if check != nil {
			k.readiness.Check = func(obj client.Object) readiness.Result {
				r := check(obj)
				return readiness.Result{Ready: r.Ready, Stalled: r.Stalled, Message: r.Message}
			}
		}
	}
	return ks, nil
}

func (ks kinds) find(gk schema.GroupKind) *kind {
	for _, k := range ks.all {
		if k.gvk.GroupKind() == gk {
			return k
		}
	}
	return nil
}

func (ks kinds) of(obj client.Object) (*kind, error) {
	gvk, err := gvkOf(ks.client, obj)
	if err != nil {
		return nil, err
	}
	k := ks.find(gvk.GroupKind())
	if k == nil || k.gvk != gvk {
		return nil, fmt.Errorf("%s of %s is not in Options.Kinds", gvk.Kind, gvk.GroupVersion())
	}
	return k, nil
}

// locate says where obj is stored as a child of owner. For a kind that is not present, that is a guess.
func (ks kinds) locate(obj, owner client.Object) (target, presence, error) {
	k, err := ks.of(obj)
	if err != nil {
		return target{}, present, err
	}
	key := store.Key{Kind: k.gvk.GroupKind(), NamespacedName: client.ObjectKey{Name: obj.GetName()}}
	is := k.optional.presenceFor(owner)
	if is != present || k.namespaced {
		key.Namespace = cmp.Or(obj.GetNamespace(), owner.GetNamespace())
	}
	switch {
	case key.Name == "" || len(content.IsPathSegmentName(key.Name)) > 0:
		err = fmt.Errorf("a %s needs a valid name, and has %q", k.gvk.Kind, key.Name)
	case is != present:
	case k.namespaced && key.Namespace == "":
		err = fmt.Errorf("%s %s needs a namespace, since its owner has none", k.gvk.Kind, key.Name)
	case k.namespaced && len(ks.namespaces) > 0 && !slices.Contains(ks.namespaces, key.Namespace):
		err = fmt.Errorf("the namespace of %s %s is not in Options.Namespaces, whose default is the manager's", k.gvk.Kind, key.NamespacedName)
	}
	return target{k, key}, is, err
}

// target is where a child is stored.
type target struct {
	kind *kind
	key  store.Key
}

func (t target) result() Result { return Result{Kind: t.key.Kind, Key: t.key.NamespacedName} }

// outcome is the result of an action that left the version v.
func (t target) outcome(action Action, v *store.Version, err error) Result {
	r := t.result()
	r.Action = action
	switch {
	case errors.Is(err, errStaleOwner):
		r.Action, r.Message = Waiting, errStaleOwner.Error()
	case errors.Is(err, errHeld):
		r.Action, r.Held = Waiting, true
	case err != nil:
		r.Action, r.Err, r.Readiness = Failed, err, Readiness{Stalled: isMistake(err), Message: err.Error()}
	case v != nil && v.Readiness.Panicked:
		r.Action, r.Err = Failed, errors.New(v.Readiness.Message)
		fallthrough
	case v != nil:
		r.Object, r.Readiness = v.Object, Readiness{v.Readiness.Ready, v.Readiness.Stalled, v.Readiness.Message}
		r.needsPod = v.Readiness.NeedsPod
	}
	return r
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
