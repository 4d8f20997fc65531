package controllers

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// graph is a snapshot's owners and dependents.
type graph struct {
	kinds      map[schema.GroupKind]kind
	objects    map[types.UID]object
	dependents map[types.UID][]object
}

// planGarbage is the garbage collector.
func planGarbage(s snapshot) []action {
	g := graph{s.kinds, map[types.UID]object{}, map[types.UID][]object{}}
	objects := slices.DeleteFunc(slices.Clone(s.objects), func(o object) bool {
		return o.kind.Kind == "Event" && o.kind.crd == "" // a cluster's collector ignores Events
	})
	for _, o := range objects {
		g.objects[o.UID] = o
		for _, ref := range o.OwnerReferences {
			g.dependents[ref.UID] = append(g.dependents[ref.UID], o)
		}
	}
	var actions []action
	for _, o := range objects {
		if a, ok := g.asDependent(o); ok {
			actions = append(actions, a)
		} else if a, ok := g.asOwner(o); ok {
			actions = append(actions, a)
		}
	}
	return actions
}

func waitsFor(o *metav1.ObjectMeta, finalizer string) bool {
	return o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, finalizer)
}

// owner returns the object that ref names, as o sees it: in its own namespace.
// A reference that cannot be resolved keeps o for good.
func (g graph) owner(o object, ref metav1.OwnerReference) (_ object, resolved bool) {
	k, ok := g.kinds[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]
	owner := object{k, &metav1.ObjectMeta{Name: ref.Name, UID: ref.UID}}
	if k.namespaced {
		owner.Namespace = o.Namespace
	}
	return owner, ok && (o.kind.namespaced || !k.namespaced)
}

// asDependent releases o from its departing owners, or deletes it if it has no other.
func (g graph) asDependent(o object) (action, bool) {
	var kept []metav1.OwnerReference
	var absent []object
	var orphaned, awaited bool
	for _, ref := range o.OwnerReferences {
		named, resolved := g.owner(o, ref)
		owner, found := g.objects[ref.UID]
		switch {
		case found && waitsFor(owner.ObjectMeta, metav1.FinalizerOrphanDependents):
			orphaned = true
		case !resolved || o.deleting():
			kept = append(kept, ref)
		case !found || owner.Namespace != named.Namespace || owner.Name != named.Name:
			absent = append(absent, named)
		case waitsFor(owner.ObjectMeta, metav1.FinalizerDeleteDependents):
			awaited = true
		default:
			kept = append(kept, ref)
		}
	}
	policy := metav1.DeletePropagationBackground
	switch {
	case awaited && len(g.dependents[o.UID]) > 0:
		policy = metav1.DeletePropagationForeground
	case slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents):
		policy = metav1.DeletePropagationOrphan
	case slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents):
		policy = metav1.DeletePropagationForeground
	}
	return action{object: o, do: func(ctx context.Context, c *cluster) error {
		// The snapshot may have missed an owner that was created meanwhile.
		for _, owner := range absent {
			if gone, err := c.isGone(ctx, owner); !gone {
				return err
			}
		}
		if orphaned || len(kept) > 0 {
			return setList(ctx, c, o, "ownerReferences", kept)
		}
		return c.delete(ctx, o, policy)
	}}, len(kept) < len(o.OwnerReferences)
}

// asOwner removes the collector's finalizer from o once its dependents allow that.
func (g graph) asOwner(o object) (action, bool) {
	var finalizer string
	switch {
	case waitsFor(o.ObjectMeta, metav1.FinalizerOrphanDependents) && len(g.dependents[o.UID]) == 0:
		finalizer = metav1.FinalizerOrphanDependents
	case waitsFor(o.ObjectMeta, metav1.FinalizerDeleteDependents) && !g.blocked(o):
		finalizer = metav1.FinalizerDeleteDependents
	}
	return action{object: o, final: true, do: func(ctx context.Context, c *cluster) error {
		return setList(ctx, c, o, "finalizers", slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == finalizer }))
	}}, finalizer != ""
}

// blocked reports whether a foreground deletion must wait. Owners that wait for
// each other in a cycle do not block.
func (g graph) blocked(o object) bool {
	return slices.ContainsFunc(g.dependents[o.UID], func(d object) bool {
		if _, pending := g.asDependent(d); pending {
			return true
		}
		return g.blocks(d, o) && !g.waitsOn(d, o, map[types.UID]bool{})
	})
}

func (graph) blocks(dependent, owner object) bool {
	return slices.ContainsFunc(dependent.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.UID && ptr.Deref(ref.BlockOwnerDeletion, false)
	})
}

// waitsOn reports whether the foreground deletion of o waits for target.
func (g graph) waitsOn(o, target object, visited map[types.UID]bool) bool {
	if visited[o.UID] || !waitsFor(o.ObjectMeta, metav1.FinalizerDeleteDependents) {
		return false
	}
	visited[o.UID] = true
	return slices.ContainsFunc(g.dependents[o.UID], func(d object) bool {
		return g.blocks(d, o) && (d.UID == target.UID || g.waitsOn(d, target, visited))
	})
}
