package children

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// Prune deletes the children of owner that are not in keep, and applies nothing.
// Only the kinds, namespaces and names in keep count. Use it when a child must go
// although the others cannot be built or applied at present.
func (a *Applier) Prune(ctx context.Context, owner client.Object, keep []Child) (State, error) {
	p, err := a.newPass(owner)
	if err != nil {
		return nil, err
	}
	all, err := p.locateAll(keep)
	if err != nil {
		return nil, err
	}
	return p.finish(ctx, p.prune(ctx, p.unlisted(all), p.mayPrune))
}

// Delete deletes the children of owner. Call it before you remove the owner's
// finalizer if there are children that the garbage collector does not know of:
// those of a namespaced owner that are cluster-scoped or in other namespaces.
//
// It lists each kind on the server, since the cache may be behind, and does not
// wait for the children's own finalizers. It honours each [PrunePolicy]. If the
// owner was deleted with the orphan policy, it leaves the children that the
// garbage collector would.
func (a *Applier) Delete(ctx context.Context, owner client.Object) error {
	p, err := a.newPass(owner)
	if err != nil {
		return err
	}
	found := p.unlisted(nil)
	for _, k := range a.kinds {
		if err := p.list(ctx, k, found); err != nil {
			return fmt.Errorf("list the children of kind %s: %w", k.gvk.Kind, err)
		}
	}
	orphaning := slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
	_, err = p.finish(ctx, p.prune(ctx, found, func(key store.Key, v *store.Version) bool {
		// The finalizer goes once the garbage collector has removed the references.
		orphaned := marks.CanRefer(owner, key.Namespace) && (orphaning || !metav1.IsControlledBy(v, owner))
		return !orphaned && p.mayPrune(key, v)
	}))
	return err
}

// list adds the owner's stored children of one kind to found.
func (p *pass) list(ctx context.Context, k *kind, found map[store.Key]*store.Version) error {
	namespaces := p.namespaces
	if len(namespaces) == 0 || !k.namespaced {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List"))
		if err := p.client.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels(p.marks.LabelsFor(p.owner))); err != nil {
			return err
		}
		for i := range list.Items {
			obj := &list.Items[i]
			if id, _ := p.marks.Owner(obj); p.owns(id) {
				found[store.Key{Kind: k.gvk.GroupKind(), NamespacedName: client.ObjectKeyFromObject(obj)}] = &store.Version{Object: obj, OwnerID: id}
			}
		}
	}
	return nil
}

func (p *pass) unlisted(listed items) map[store.Key]*store.Version {
	found := p.store.Owned(string(p.owner.GetUID()), p.ownerName)
	maps.DeleteFunc(found, func(key store.Key, _ *store.Version) bool { return listed[key] != nil })
	return found
}

func (p *pass) mayPrune(key store.Key, v *store.Version) bool {
	return prunable(key.Kind, PrunePolicy(v.GetAnnotations()[p.marks.PruneKey()]))
}

// prune deletes those of found that may go, the last of Options.Kinds first.
func (p *pass) prune(ctx context.Context, found map[store.Key]*store.Version, may func(store.Key, *store.Version) bool) State {
	rank := func(key store.Key) int { return slices.Index(p.kinds, p.findKind(key.Kind)) }
	state := State{}
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b store.Key) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		r := request{pass: p, target: target{p.findKind(key.Kind), key}, live: found[key]}
		var action Action
		err := r.untilCurrent(ctx, func() error {
			switch {
			case r.live == nil || !p.owns(r.live.OwnerID) || r.live.GetDeletionTimestamp() != nil:
				action = ""
			case !may(key, r.live):
				action = Kept
			case p.plan:
				action = Pruned
			default:
				action = Pruned
				p.repeats.forget(repeatKey{key, p.owner.GetUID()})
				return r.delete(ctx, metav1.DeletePropagationBackground) // by default a Job would leave its Pods
			}
			return nil
		})
		if err != nil {
			err = fmt.Errorf("delete it: %w", err)
		}
		if action != "" || err != nil {
			state = append(state, r.outcome(action, nil, err))
		}
	}
	return state
}
