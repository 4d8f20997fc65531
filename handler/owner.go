package handler

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Scope is the scope of the kind that a controller reconciles. A mapping needs
// it to give an owner the same queue key as the owner's own events do. Under two
// keys, two workers could reconcile one object at once.
type Scope bool

const (
	// Namespaced owners are queued under a namespace and a name.
	Namespaced Scope = false
	// ClusterScoped owners are queued under a name alone.
	ClusterScoped Scope = true
)

// ByNamespace maps an object to the owner that has the name of the object's
// namespace. A [Namespaced] owner also lives in that namespace. An object
// without a namespace wakes nobody.
func ByNamespace[T client.Object](owner Scope) MapFunc[T] {
	return func(_ context.Context, obj T) ([]reconcile.Request, error) {
		namespace := obj.GetNamespace()
		if namespace == "" {
			return nil, nil
		}
		return owner.request(namespace, namespace), nil
	}
}

// ByLabel maps an object to the owner that its label key names. A [Namespaced]
// owner lives in the object's namespace. An object without a value for the label
// wakes nobody. It is an error if key cannot be a label's key.
func ByLabel[T client.Object](key string, owner Scope) (MapFunc[T], error) {
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return nil, fmt.Errorf("label key %q: %s", key, strings.Join(problems, "; "))
	}
	return func(_ context.Context, obj T) ([]reconcile.Request, error) {
		return owner.parse(key, obj.GetLabels()[key], obj.GetNamespace())
	}, nil
}

// ByAnnotation is [ByLabel] for an annotation, whose value may also be
// "namespace/name" for a [Namespaced] owner elsewhere. A value that cannot name
// an owner is a terminal error.
func ByAnnotation[T client.Object](key string, owner Scope) (MapFunc[T], error) {
	if problems := validation.IsQualifiedName(strings.ToLower(key)); len(problems) > 0 {
		return nil, fmt.Errorf("annotation key %q: %s", key, strings.Join(problems, "; "))
	}
	return func(_ context.Context, obj T) ([]reconcile.Request, error) {
		return owner.parse(key, obj.GetAnnotations()[key], obj.GetNamespace())
	}, nil
}

// parse reads "name" or "namespace/name", found under key on an object in the
// given namespace. It accepts "/name", which is how a key without a namespace prints.
func (s Scope) parse(key, value, namespace string) ([]reconcile.Request, error) {
	if value == "" {
		return nil, nil
	}
	name := value
	if before, after, ok := strings.Cut(value, "/"); ok {
		namespace, name = before, after
	}
	if name == "" || strings.Contains(name, "/") {
		return nil, reconcile.TerminalError(fmt.Errorf("%s names no owner: write name or namespace/name", key))
	}
	if s == Namespaced && namespace == "" {
		return nil, reconcile.TerminalError(fmt.Errorf("%s gives no namespace for the owner: write namespace/name in an annotation", key))
	}
	return s.request(namespace, name), nil
}

func (s Scope) request(namespace, name string) []reconcile.Request {
	if s == ClusterScoped {
		namespace = ""
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}}
}
