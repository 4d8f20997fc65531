package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// planNamespaces empties each terminating namespace, and then lets it go.
func planNamespaces(s snapshot) []action {
	contents := map[string][]object{}
	for _, o := range s.objects {
		contents[o.Namespace] = append(contents[o.Namespace], o)
	}
	var actions []action
	for _, ns := range contents[metav1.NamespaceNone] {
		if ns.kind.GroupKind != (schema.GroupKind{Kind: "Namespace"}) || !ns.deleting() {
			continue
		}
		if len(contents[ns.Name]) == 0 {
			actions = append(actions, action{object: ns, final: true, once: true, do: func(ctx context.Context, c *cluster) error {
				return finalize(ctx, c.typed, ns)
			}})
		}
		for _, o := range contents[ns.Name] {
			if !o.deleting() {
				// Final, since a stale cache may show the namespace that had this name before.
				actions = append(actions, action{object: o, final: true, do: func(ctx context.Context, c *cluster) error {
					return deleteFrom(ctx, c, ns, o)
				}})
			}
		}
	}
	return actions
}

// deleteFrom looks at the namespace again. A snapshot reads one kind after another,
// so o may be in a new namespace of that name.
func deleteFrom(ctx context.Context, c *cluster, ns, o object) error {
	var now corev1.Namespace
	err := c.typed.Get(ctx, client.ObjectKey{Name: ns.Name}, &now)
	if client.IgnoreNotFound(err) != nil || (err == nil && now.UID != ns.UID) {
		return err
	}
	return c.delete(ctx, o, metav1.DeletePropagationBackground)
}

func finalize(ctx context.Context, c client.Client, o object) error {
	var ns corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: o.Name}, &ns); err != nil || ns.UID != o.UID {
		return err
	}
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	return c.SubResource("finalize").Update(ctx, &ns)
}
