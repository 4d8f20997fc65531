package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// Referrers returns the objects whose [Hooks.Refs] name obj, sorted by namespace and name.
// One counts while it has the App's finalizer, or is managed and not being deleted.
// The kind of obj must be in [Options.RefKinds].
//
// It answers from the cache, with no request. But if obj is being deleted and the cache has
// no referrer, it lists T on the server, which also finds the referrers of other shards.
//
// If ctx is that of a hook, of this App or another, a change to the cache's answer
// reconciles that hook's object.
func (a *App[T]) Referrers(ctx context.Context, obj client.Object) ([]handler.Ref, error) {
	found, err := a.findReferrers(ctx, obj)
	if err != nil {
		return nil, fmt.Errorf("find the referrers of kind %s: %w", a.gvk.Kind, err)
	}
	slices.SortFunc(found, func(x, y handler.Ref) int {
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
	})
	return found, nil
}

func (a *App[T]) findReferrers(ctx context.Context, obj client.Object) (found []handler.Ref, err error) {
	gvk, err := apiutil.GVKForObject(obj, a.mgr.GetScheme())
	if err != nil {
		return nil, err
	}
	if !a.refs.Declared(gvk.GroupKind()) {
		return nil, fmt.Errorf("%s is not in Options.RefKinds", gvk.GroupKind())
	}
	err = a.referrers.Sync(ctx)
	if err != nil {
		return nil, err
	}
	target := refOf(gvk.GroupKind(), client.ObjectKeyFromObject(obj))
	if hook, ok := ctx.Value(hookKey{}).(subscriber); ok {
		hook.subscribe(&a.referrers, target)
	}
	add := func(key types.NamespacedName, _ handler.Ref) {
		if referrer := refOf(a.gvk.GroupKind(), key); referrer != target { // or it would wait for itself
			found = append(found, referrer)
		}
	}
	for _, req := range a.referrers.Of(target) {
		add(req.NamespacedName, target)
	}
	if len(found) == 0 && obj.GetDeletionTimestamp() != nil {
		err = a.eachLiveReferrer(ctx, sets.New(target), add)
	}
	return found, err
}

func refOf(kind schema.GroupKind, key types.NamespacedName) handler.Ref {
	return handler.Ref{Kind: kind, Namespace: key.Namespace, Name: key.Name}
}

func (a *App[T]) setUpReferrers() {
	a.referrers.Informer = func(ctx context.Context) (cache.Informer, error) {
		return a.cache.GetInformer(ctx, a.newObject(), cache.BlockUntilSynced(false))
	}
	a.referrers.Refs = func(obj client.Object) []handler.Ref { return a.countedRefs(obj.(T)) }
	a.referrers.Dropped = func(types.NamespacedName, handler.Ref) {}
}

// countedRefs returns the references of obj, if it counts as a referrer.
func (a *App[T]) countedRefs(obj T) (refs []handler.Ref) {
	_ = protect(func() error { // the object's reconcile reports a panic
		if a.writes.HasFinalizer(obj) || obj.GetDeletionTimestamp() == nil && (a.hooks.Manages == nil || a.hooks.Manages(obj)) {
			refs = a.hooks.Refs(obj)
		}
		return nil
	})
	return refs
}

// eachLiveReferrer lists T on the server once, and calls f for each referrer of each target.
func (a *App[T]) eachLiveReferrer(ctx context.Context, targets sets.Set[handler.Ref], f func(types.NamespacedName, handler.Ref)) error {
	return a.eachLive(ctx, func(obj T) error {
		for ref := range targets.Intersection(sets.New(a.countedRefs(obj)...)) {
			counts, err := a.mayBeReconciled(ctx, obj, ref)
			if err != nil {
				return err
			}
			if counts {
				f(client.ObjectKeyFromObject(obj), ref)
			}
		}
		return nil
	})
}

// mayBeReconciled is false for a referrer that has no finalizer of ours, and that the cache's
// selector keeps from ever getting one. What is all outside the cache's namespaces may be another installation's.
func (a *App[T]) mayBeReconciled(ctx context.Context, obj T, ref handler.Ref) (bool, error) {
	namespaces := cachescope.Of(a.cache, a.gvk, obj.GetNamespace() != "")
	_, all := namespaces[metav1.NamespaceAll]
	_, inside := namespaces[obj.GetNamespace()]
	elsewhere := len(namespaces) == 0 || !all && !inside && ref.Namespace == obj.GetNamespace()
	if a.writes.HasFinalizer(obj) || elsewhere || inAnotherShard(a.cache, a.gvk.GroupKind(), obj) {
		return true, nil
	}
	return a.matchesCache(ctx, obj)
}
