package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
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
	return p.finish(ctx, p.prune(ctx, p.unlisted(all), p.mayPrune(all)))
}

// Delete deletes the children of owner. Call it before you remove the owner's
// finalizer if there are children that the garbage collector does not know of:
// those of a namespaced owner that are cluster-scoped or in other namespaces.
//
// It lists each kind on the server, since the cache may be behind, and does not
// wait for the children's own finalizers. It honours each [PrunePolicy], but a
// generated value goes with its owner. If the owner was deleted with the orphan
// policy, it leaves the children that the garbage collector would.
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
	state, err := p.finish(ctx, p.prune(ctx, found, func(key store.Key, v *store.Version) bool {
		// The finalizer goes once the garbage collector has removed the references.
		orphaning := slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
		orphaned := marks.CanRefer(owner, key.Namespace) && (orphaning || !metav1.IsControlledBy(v, owner))
		return !orphaned && prunable(key.Kind, p.policy(v), false)
	}))
	if slices.ContainsFunc(state, func(r Result) bool { return r.Action == Waiting }) {
		err = errors.Join(err, errors.New("the children are not deleted, since the owner has changed after it was read"))
	}
	return err
}

// list adds to found the stored objects of one kind that have the owner's labels.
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
			found[store.Key(marks.NameOf(k.gvk.GroupKind(), &list.Items[i]))] = &store.Version{Object: &list.Items[i]}
		}
	}
	return nil
}

// unlisted returns the objects that are not listed and may be the owner's children.
func (p *pass) unlisted(listed items) map[store.Key]*store.Version {
	found := p.store.Owned(string(p.owner.GetUID()), p.ownerName)
	maps.DeleteFunc(found, func(key store.Key, _ *store.Version) bool { return listed[key] != nil })
	return found
}

// mayPrune returns the rule for the children that have left the list.
func (p *pass) mayPrune(listed items) func(store.Key, *store.Version) bool {
	var rolling map[string]bool // the namespaces in which old Pods may run
	return func(key store.Key, v *store.Version) bool {
		if !prunable(key.Kind, p.policy(v), p.generated(v)) {
			return false
		}
		if !neededByPods(key.Kind) || p.policy(v) == PruneFirst {
			return true
		}
		if rolling == nil {
			rolling = map[string]bool{}
			for key := range listed {
				if workload := p.store.Get(key).Version; workload != nil && workload.Readiness.OldPods {
					rolling[key.Namespace] = true
				}
			}
		}
		return !rolling[key.Namespace]
	}
}

func (p *pass) policy(v *store.Version) PrunePolicy { return PrunePolicy(p.marks.Get(v, marks.Prune)) }

// keptByHand reports whether somebody else has set a policy that keeps the child.
func (p *pass) keptByHand(v *store.Version) bool {
	return p.policy(v).keeps() && !p.wroteMark(v, marks.Prune)
}

func (p *pass) wroteMark(v *store.Version, m marks.Mark) bool {
	return p.marks.Get(v, m) != "" && entriesOf(v).Owns(p.manager, "metadata", "annotations", p.marks.Key(m))
}

// generated reports whether the child was applied with Once. The release 6ccb1d5
// gave such a child the fingerprint of its marks alone.
func (p *pass) generated(v *store.Version) bool {
	fingerprint := p.marks.Get(v, marks.Fingerprint)
	if fingerprint == marks.Once {
		return true
	}
	m := p.marks.For(p.owner, "", false)
	m.Reference = metav1.GetControllerOfNoCopy(v)
	if m.Reference == nil && marks.CanRefer(p.owner, v.GetNamespace()) {
		m = p.marks.For(p.owner, "", true)
	}
	ofMarks, _ := intent.Hash(marked(&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{}}}, m).Object)
	return fingerprint == ofMarks
}

// prune deletes those of found that are the owner's and may go, the last of Options.Kinds first.
func (p *pass) prune(ctx context.Context, found map[store.Key]*store.Version, may func(store.Key, *store.Version) bool) State {
	rank := func(key store.Key) int { return slices.Index(p.kinds, p.findKind(key.Kind)) }
	state := State{}
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b store.Key) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		r := request{pass: p, target: target{p.findKind(key.Kind), key}, live: found[key]}
		var action Action
		err := r.untilCurrent(ctx, func() (err error) {
			action, err = r.prune(ctx, may)
			return err
		})
		if action != "" || err != nil {
			state = append(state, r.outcome(action, nil, err))
		}
	}
	return state
}

// prune deletes the live version if it may. The action is empty if that is no child.
func (r *request) prune(ctx context.Context, may func(store.Key, *store.Version) bool) (Action, error) {
	const deletion = "deletion" // in place of what is applied
	switch {
	case r.live == nil || r.live.GetDeletionTimestamp() != nil || r.relation(r.key, r.live) != marks.Own:
		return "", nil
	case !may(r.key, r.live):
		return Kept, r.release(ctx, nil)
	case r.plan:
		return Pruned, nil
	case r.contested(deletion):
		return Failed, fmt.Errorf("%w: it is created again and again, with our marks", ErrContested)
	}
	if err := r.ownerCheck.requireCurrent(ctx); err != nil {
		return Failed, err
	}
	if err := r.delete(ctx, metav1.DeletePropagationBackground); err != nil { // by default a Job would leave its Pods
		return Failed, fmt.Errorf("delete it: %w", err)
	}
	r.repeats.wrote(repeatKey{r.key, r.owner.GetUID()}, deletion, time.Now())
	return Pruned, nil
}

// release removes the owner reference of a child that is to be kept, so that the
// garbage collector leaves it. Listed is nil if the child has left the list.
func (r *request) release(ctx context.Context, listed *item) error {
	if r.live == nil || r.plan || !marks.Refers(r.live, r.owner.GetUID()) {
		return nil
	}
	m := marks.Marks{OwnerUID: r.owner.GetUID()}
	switch {
	case listed == nil && r.policy(r.live).keeps(), r.keptByHand(r.live):
		m.Annotations = map[string]string{}
	case listed != nil && listed.Prune == PruneNever:
		m.Annotations = map[string]string{r.marks.Key(marks.Prune): string(PruneNever)}
	default:
		return nil
	}
	if r.relation(r.key, r.live) < marks.Likely {
		return nil
	}
	// Without the reference, only these say whose it is.
	m.Annotations[r.marks.Key(marks.Owner)], m.Annotations[r.marks.Key(marks.Child)] = r.ownerName, marks.Name(r.key).String()
	return r.setMarks(ctx, m)
}
