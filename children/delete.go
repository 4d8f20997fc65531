package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/served"
)

// Delete deletes the children of owner. Call it before you remove the owner's
// finalizer if there are children that the garbage collector does not know of:
// those with [Child.Detached], and those of a namespaced owner that are cluster-scoped
// or in other namespaces.
//
// It returns [ErrTerminating] until they are gone, which package app reports as
// waiting. It lists each kind on the server, since the cache may be behind. It
// honours each [PrunePolicy], but a generated value goes with its owner. If the owner
// was deleted with the orphan policy, it leaves the children that the garbage
// collector would.
func (a *Applier) Delete(ctx context.Context, owner client.Object) error {
	p, err := a.newPass(ctx, owner)
	if err != nil {
		return err
	}
	p.deleting = true
	found := p.unlisted(nil)
	maps.DeleteFunc(found, func(_ store.Key, v *store.Version) bool { // the lists say which of these are still there
		return v.GetDeletionTimestamp() != nil && labels.SelectorFromSet(a.marks.LabelsFor(owner)).Matches(labels.Set(v.GetLabels()))
	})
	for _, k := range p.applier.kinds.all {
		switch k.optional.presenceFor(owner) {
		case absent:
			continue
		case starting:
			return waitingError{fmt.Errorf("%w: %s: %w", ErrTerminating, k.gvk.Kind, errNotWatched)}
		case present:
		}
		if err := p.list(ctx, k, found); err != nil {
			return fmt.Errorf("list the children of kind %s: %w", k.gvk.Kind, err)
		}
	}
	// The finalizer goes once the garbage collector has removed the references.
	orphaning := slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
	someOrphaned := p.own.anyOrphaned(found)
	state, err := p.finish(ctx, p.prune(ctx, found, func(key store.Key, v *store.Version) bool {
		if p.own.detached(v) { // only the other children show how the owner was deleted
			return !someOrphaned && !p.own.policy(v).keeps()
		}
		orphaned := marks.CanRefer(owner, key.Namespace) && (orphaning || !metav1.IsControlledBy(v, owner))
		return !orphaned && prunable(key.Kind, p.own.policy(v), false)
	}))
	if errors.Is(p.own.verdict, errStaleOwner) {
		return errors.Join(err, errors.New("the children are not deleted, since the owner has changed after it was read"))
	}
	// The owner's own namespace waits for the owner, and a volume for a claim that may outlast it.
	state = slices.DeleteFunc(state, func(r Result) bool {
		return r.Kind.String() == "Namespace" && r.Key.Name == owner.GetNamespace() || r.Kind.String() == "PersistentVolume"
	})
	if err == nil && !state.Ready() {
		return waitingError{fmt.Errorf("%w: %s", ErrTerminating, state.Message())}
	}
	return err
}

// list adds to found the stored objects of one kind that have the owner's labels.
func (p *pass) list(ctx context.Context, k *kind, found map[store.Key]*store.Version) error {
	namespaces := p.applier.kinds.namespaces
	if len(namespaces) == 0 || !k.namespaced {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List"))
		err := p.applier.client.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels(p.applier.marks.LabelsFor(p.own.owner)))
		if (apierrors.IsNotFound(err) || meta.IsNoMatchError(err)) && served.Uninstalled(ctx, p.applier.watches.mgr, k.gvk.GroupKind()) {
			maps.DeleteFunc(found, func(key store.Key, _ *store.Version) bool { return key.Kind == k.gvk.GroupKind() })
			return nil
		}
		if apierrors.IsNotFound(err) { // which callers would ignore
			return fmt.Errorf("%s: %w", k.gvk.GroupVersion(), apierror.ErrNotServed)
		}
		if err != nil {
			return err
		}
		for i := range list.Items {
			found[marks.NameOf(k.gvk.GroupKind(), &list.Items[i])] = &store.Version{Object: &list.Items[i], Readiness: readiness.Kind{}.Of(&list.Items[i])}
		}
	}
	return nil
}
