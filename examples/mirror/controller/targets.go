package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
)

// targets says where a Mirror's copies go, and which of the existing ones stay.
type targets struct {
	open, closed []string           // the namespaces of the spec that can get a copy, and the others
	keep         []children.Child   // the existing copies that stay, unless a new source replaces them
	holding      sets.Set[string]   // their namespaces
	unlisted     []client.ObjectKey // those of them whose namespace is not in the spec
	current      []string           // the namespaces in which copy has left a current copy
}

// findTargets gives up a copy only if its namespace no longer accepts it, or has left
// a list that has no mistake. A closed namespace that is new in the list may be a
// misspelling of the one that left.
func (r reconciler) findTargets(ctx context.Context, m *v1alpha1.Mirror) (t targets, err error) {
	for _, ns := range m.Spec.Namespaces {
		accepts, err := r.accepts(ctx, ns)
		if err != nil {
			return t, err
		}
		if accepts && ns != m.Namespace {
			t.open = append(t.open, ns)
		} else {
			t.closed = append(t.closed, ns)
		}
	}
	existing, err := r.copies.Plan(ctx, m, nil) // with an empty list, each copy would be pruned
	if err != nil {
		return t, err
	}
	misspelt := sets.New(t.closed...).Delete(m.Status.Listed...).Len() > 0
	t.holding = sets.New[string]()
	for _, child := range existing {
		if child.Object != nil && child.Object.GetDeletionTimestamp() != nil {
			continue
		}
		ns := child.Key.Namespace
		accepts, err := r.accepts(ctx, ns)
		if err != nil {
			return t, err
		}
		listed := slices.Contains(t.open, ns)
		if !listed && (!accepts || !misspelt) {
			continue
		}
		t.keep = append(t.keep, copyOf(&corev1.Secret{}, child.Key))
		t.holding.Insert(ns)
		if !listed {
			t.unlisted = append(t.unlisted, child.Key)
		}
	}
	return t, nil
}

// notReplaced is the copies of the source, and those that stay where none is current.
func (t targets) notReplaced(secretName string) []children.Child {
	keep := slices.DeleteFunc(slices.Clone(t.keep), func(c children.Child) bool {
		ns := c.Object.GetNamespace()
		return slices.Contains(t.current, ns) || c.Object.GetName() == secretName && slices.Contains(t.open, ns)
	})
	for _, ns := range t.open {
		keep = append(keep, copyOf(&corev1.Secret{}, client.ObjectKey{Namespace: ns, Name: secretName}))
	}
	return keep
}

func (r reconciler) accepts(ctx context.Context, namespace string) (bool, error) {
	var ns corev1.Namespace
	err := r.cache.Get(ctx, client.ObjectKey{Name: namespace}, &ns)
	return ns.Labels[v1alpha1.AcceptLabel] == "true" && ns.DeletionTimestamp == nil, client.IgnoreNotFound(err)
}
