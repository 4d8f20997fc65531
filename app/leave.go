package app

import (
	"context"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// readOutsideCache reads an object that has left the cache's selector, if it needs its clean-up.
// A positive duration says that it matches, and the cache is behind.
func (a *App[T]) readOutsideCache(ctx context.Context, r *record[T]) (place, time.Duration, error) {
	if a.opts.OnLeave != LeaveCleanup {
		return nowhere, 0, nil
	}
	uid, left := r.inbox.AllowCleanupOutsideCache()
	if !left {
		return nowhere, 0, nil
	}
	r.setUID(uid)
	if r.writer.Finished() {
		return nowhere, 0, nil
	}
	exists, err := r.writer.ReadLive(ctx)
	if err != nil {
		return nowhere, 0, fmt.Errorf("read an object that left the cache: %w", err)
	}
	obj := r.writer.Object()
	if !exists || !a.mayHaveLeft(obj) {
		return nowhere, 0, nil
	}
	matches, err := a.matchesCache(ctx, obj)
	if err != nil {
		return nowhere, 0, fmt.Errorf("ask whether an object has left the cache's selector: %w", err)
	}
	if matches {
		return inCache, time.Second, nil
	}
	return outsideCache, 0, nil
}

func (a *App[T]) mayHaveLeft(obj client.Object) bool {
	return a.writes.HasFinalizer(obj) && !inAnotherShard(a.cache, a.gvk.GroupKind(), obj)
}

// matchesCache reports whether the cache is known to select obj. Only the server can match fields.
func (a *App[T]) matchesCache(ctx context.Context, obj T) (bool, error) {
	selectors := cachescope.Of(a.cache, a.gvk, obj.GetNamespace() != "")
	selector, known := selectors[obj.GetNamespace()]
	if !known {
		selector, known = selectors[metav1.NamespaceAll]
	}
	matches := known && (selector.Label == nil || selector.Label.Matches(labels.Set(obj.GetLabels())))
	if !matches || selector.Field == nil || selector.Field.Empty() {
		return matches, nil
	}
	named := fields.AndSelectors(fields.OneTermEqualSelector(metav1.ObjectNameField, obj.GetName()), selector.Field)
	list, err := a.listMetadata(ctx, &client.ListOptions{Namespace: obj.GetNamespace(), FieldSelector: named})
	return len(list.Items) > 0, err
}

// startFindingLeft is a source of the objects that left the cache's selector while no
// controller was watching. It keeps trying, beside the workers.
func (a *App[T]) startFindingLeft(ctx context.Context, _ workQueue) error {
	go a.keepTrying(ctx, "Could not look for objects that have left the cache's selector", a.findLeft)
	return nil
}

// keepTrying calls f until it succeeds or ctx ends, and logs each failure with the message.
func (a *App[T]) keepTrying(ctx context.Context, message string, f func(context.Context) error) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 10 * time.Minute, Steps: math.MaxInt}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := f(ctx)
		if err != nil && ctx.Err() == nil {
			a.mgr.GetLogger().Error(err, message, "controller", a.opts.Name)
		}
		return err == nil, nil
	})
}

func (a *App[T]) findLeft(ctx context.Context) error {
	namespaced, err := a.mgr.GetClient().IsObjectNamespaced(a.empty)
	if err != nil {
		return err
	}
	for namespace, selector := range cachescope.Of(a.cache, a.gvk, namespaced) {
		fixed, canLeave := fixedTerms(selector)
		if !canLeave {
			continue
		}
		all := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
			return a.listMetadata(ctx, &client.ListOptions{Namespace: namespace, FieldSelector: fixed, Limit: page.Limit, Continue: page.Continue})
		})
		err = all.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error { return a.queueIfLeft(ctx, item.(client.Object)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// fixedTerms returns the terms on the name and the namespace, and whether s has others. An
// object that fails the former cannot have left: it is another installation's.
func fixedTerms(s cachescope.Selector) (fixed fields.Selector, others bool) {
	others = s.Label != nil && !s.Label.Empty()
	if s.Field == nil {
		return nil, others
	}
	fixed, _ = s.Field.Transform(func(field, value string) (string, string, error) {
		if field == metav1.ObjectNameField || field == "metadata.namespace" {
			return field, value, nil
		}
		others = true
		return "", "", nil
	})
	return fixed, others
}

func (a *App[T]) queueIfLeft(ctx context.Context, obj client.Object) error {
	if !a.mayHaveLeft(obj) {
		return nil
	}
	err := a.cache.Get(ctx, client.ObjectKeyFromObject(obj), a.newObject(), client.UnsafeDisableDeepCopy)
	if !apierrors.IsNotFound(err) {
		return err
	}
	a.records.update(request(obj), func(r *record[T]) { r.inbox.FoundLeft(stopForRemoved(obj)) })
	a.queue.enqueue(request(obj), inbox.Deleted)
	return nil
}

func (a *App[T]) listMetadata(ctx context.Context, opts *client.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(listKind(a.gvk))
	return list, a.mgr.GetAPIReader().List(ctx, list, opts)
}
