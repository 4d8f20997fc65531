package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/finalizer"
)

// maxLagging is how many passes, about half a minute's worth, wait for the
// cache before asking whether the server itself went back, as after a restore.
const maxLagging = 36

// Reconcile makes one pass over an object. The result says when the next is
// due, also after a failure: the error is set only if the cache cannot be read.
//
// Returning failures would hand the back-off to the controller's queue, which
// knows no sync period, and starts over after each pass that waits for the cache.
func (a *App[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	r := a.records.get(req.NamespacedName)
	r.busy.Lock()
	defer r.busy.Unlock()

	wakes, newest := r.snapshot()
	obj := a.newObject()
	if err := a.cache.Get(ctx, req.NamespacedName, obj); apierrors.IsNotFound(err) {
		return a.leave(ctx, req, r), nil
	} else if err != nil {
		return reconcile.Result{}, fmt.Errorf("read from the cache: %w", err)
	}
	if obj.GetUID() != r.uid {
		r.memory = memory[T]{uid: obj.GetUID(), handled: r.handled}
	}

	if r.gone {
		return reconcile.Result{}, nil // its event is on the way
	}

	behind := older(obj.GetResourceVersion(), newest)
	if r.unsure || behind && r.lagging >= maxLagging {
		// If this fails too the cached copy must do, or an outage would block Cleanup.
		if live, ok := a.readLive(ctx, obj); ok {
			obj, behind, r.unsure = live, false, false
			r.setNewest(live.GetResourceVersion())
		}
	}
	if behind && !r.released {
		r.lagging++
		return reconcile.Result{RequeueAfter: min(5*time.Millisecond<<min(r.lagging-1, 8), time.Second)}, nil
	}
	r.lagging = 0
	return newPass(a, r, obj, wakes).run(ctx), nil
}

// leave ends the record of an object that has left the cache. It may still
// exist, outside the cache's selector.
func (a *App[T]) leave(ctx context.Context, req reconcile.Request, r *record[T]) reconcile.Result {
	a.refs.Forget(req.NamespacedName)
	if r.unsaved != nil {
		if err := a.save(ctx, r, *r.unsaved); worthRetrying(err) {
			log.FromContext(ctx).Error(a.redacted(err), "Could not save the status of an object that left the cache")
			r.failures++
			return reconcile.Result{RequeueAfter: backoff(r.failures, 0)}
		}
		r.unsaved = nil
	}
	a.records.forget(req.NamespacedName)
	return reconcile.Result{}
}

// readLive returns obj as the server has it, if it can.
func (a *App[T]) readLive(ctx context.Context, obj T) (T, bool) {
	live := a.newObject()
	err := a.mgr.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(obj), live)
	return live, err == nil && live.GetUID() == obj.GetUID()
}

func (a *App[T]) hasFinalizer(obj T) bool {
	return a.opts.Finalizer != "" && finalizer.Has(obj, a.opts.Finalizer, a.opts.FormerFinalizers...)
}

// redacted returns err for the log.
func (a *App[T]) redacted(err error) error { return errors.New(a.opts.Redact(err.Error())) }
