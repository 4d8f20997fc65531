package app

import (
	"context"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// readOutsideCache reads an object that has left the cache's selector, if it needs its clean-up.
func (a *App[T]) readOutsideCache(ctx context.Context, r *record[T]) (place, error) {
	if a.opts.OnLeave != LeaveCleanup {
		return nowhere, nil
	}
	uid, left := r.inbox.AllowCleanupOutsideCache()
	if !left {
		return nowhere, nil
	}
	r.setUID(uid)
	if r.writer.Finished() {
		return nowhere, nil
	}
	exists, err := r.writer.ReadLive(ctx)
	if err != nil {
		return nowhere, fmt.Errorf("read an object that left the cache: %w", err)
	}
	if obj := r.writer.Object(); exists && a.writes.HasFinalizer(obj) && !inAnotherShard(a.cache, a.gvk.GroupKind(), obj) {
		return outsideCache, nil
	}
	return nowhere, nil
}

// startFindingLeft is a source of the objects that left the cache's selector while no
// controller was watching. It keeps trying, beside the workers.
func (a *App[T]) startFindingLeft(ctx context.Context, _ workQueue) error {
	go func() {
		backoff := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 10 * time.Minute, Steps: math.MaxInt}
		_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			err := a.findLeft(ctx)
			if err != nil && ctx.Err() == nil {
				a.mgr.GetLogger().Error(err, "Could not look for objects that have left the cache's selector", "controller", a.opts.Name)
			}
			return err == nil, nil
		})
	}()
	return nil
}

func (a *App[T]) findLeft(ctx context.Context) error {
	namespaced, err := a.mgr.GetClient().IsObjectNamespaced(a.empty)
	if err != nil {
		return err
	}
	selectors := cachescope.Of(a.cache, a.gvk, namespaced)
	for namespace, selector := range selectors {
		if selector.Label == nil && selector.Field == nil {
			continue
		}
		all := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
			return a.listMetadata(ctx, &client.ListOptions{Namespace: namespace, Limit: page.Limit, Continue: page.Continue})
		})
		err = all.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			obj := item.(client.Object)
			if _, listedApart := selectors[obj.GetNamespace()]; listedApart && obj.GetNamespace() != namespace {
				return nil
			}
			return a.queueIfLeft(ctx, obj, selector)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *App[T]) queueIfLeft(ctx context.Context, obj client.Object, selector cachescope.Selector) error {
	if !a.writes.HasFinalizer(obj) || inAnotherShard(a.cache, a.gvk.GroupKind(), obj) {
		return nil
	}
	err := a.cache.Get(ctx, client.ObjectKeyFromObject(obj), a.newObject(), client.UnsafeDisableDeepCopy)
	if !apierrors.IsNotFound(err) {
		return err
	}
	// The cache may only be behind, so the server has to say that it does not match.
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, obj.GetName())
	if selector.Field != nil && !selector.Field.Empty() {
		named = fields.AndSelectors(named, selector.Field)
	}
	matches, err := a.listMetadata(ctx, &client.ListOptions{Namespace: obj.GetNamespace(), LabelSelector: selector.Label, FieldSelector: named})
	if err != nil || len(matches.Items) > 0 {
		return err
	}
	a.records.update(request(obj), func(r *record[T]) { r.inbox.FoundLeft(stopForRemoved(obj)) })
	a.queue.enqueue(request(obj), inbox.Deleted)
	return nil
}

func (a *App[T]) listMetadata(ctx context.Context, opts *client.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(a.gvk.GroupVersion().WithKind(a.gvk.Kind + "List"))
	return list, a.mgr.GetAPIReader().List(ctx, list, opts)
}
