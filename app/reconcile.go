package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/wake"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// Reconcile reconciles an object once. The result says when the next is
// due, also after a failure: the error is set only if the cache cannot be read.
//
// Returning failures would hand the back-off to the controller's queue, which
// knows no sync period, and starts over after each reconcile that waits for the cache.
func (a *App[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if a.workers.running(); req == probe() {
		return reconcile.Result{}, nil
	}
	r := a.records.get(req)
	r.busy.Lock()
	defer r.busy.Unlock()

	p := &pass[T]{app: a, record: r, key: req, why: r.wakes.Take()}
	if p.why == 0 {
		p.why = r.schedule.Cause()
	}
	if logger := logr.FromContextOrDiscard(ctx).V(1); logger.Enabled() {
		logger.Info("Starting a reconcile", "wake", p.why.String())
	}
	ctx, span := a.tracer.startPass(ctx, req, p.why)
	defer func() { span.end(p.failure) }()

	s, err := p.observe(ctx)
	if err != nil {
		r.wakes.Add(p.why)
		p.failure = err
		return reconcile.Result{}, err
	}
	next := p.run(ctx, s)
	r.schedule.Requeued(next)
	return next, nil
}

// observe reads the object into p.read, and returns what that shows of the situation.
func (p *pass[T]) observe(ctx context.Context) (situation, error) {
	a, r := p.app, p.record
	p.read = a.newObject()
	if err := a.cache.Get(ctx, p.key.NamespacedName, p.read, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return p.observeOutsideCache(ctx), nil
	} else if err != nil {
		return situation{}, fmt.Errorf("read from the cache: %w", err)
	}
	if kind := p.read.GetObjectKind(); kind.GroupVersionKind().Empty() {
		kind.SetGroupVersionKind(a.gvk) // as the cache does on a deep copy
	}
	r.setUID(p.read.GetUID())

	stale := r.freshness.stale(p.read.GetResourceVersion(), a.hasFinalizer(p.read))
	if r.freshness.inDoubt() || stale && (p.why&wake.Restored != 0 || r.schedule.CacheOverdue()) {
		// If this fails too the cached copy must do, or an outage would block Cleanup.
		if found, err := p.refresh(ctx); err == nil {
			stale = !found
		}
	}
	return situation{stale: stale, looping: p.why.CanLoop() && r.schedule.Looping()}, nil
}

// observeOutsideCache looks for an object that has left the cache's selector, if
// that means a clean-up.
func (p *pass[T]) observeOutsideCache(ctx context.Context) situation {
	a, r := p.app, p.record
	if a.opts.OnLeave != LeaveCleanup {
		return situation{absent: true}
	}
	uid, left := r.interrupts.allowCleanupOutsideCache()
	if left {
		r.setUID(uid)
	}
	if !left || r.freshness.finished() {
		return situation{absent: true}
	}
	found, err := p.refresh(ctx)
	if err != nil {
		p.fail(ctx, fmt.Errorf("read an object that left the cache: %w", err), string(Failed))
	}
	p.outsideCache = found && a.hasFinalizer(p.read) && !inAnotherShard(a.mgr.GetCache(), a.gvk.GroupKind(), p.read)
	return situation{absent: !p.outsideCache, unmanaged: true}
}

// refresh replaces p.read with the object as the server has it, if it exists.
func (p *pass[T]) refresh(ctx context.Context) (found bool, err error) {
	r := p.record
	r.ahead.Begin()
	live, found, err := p.app.readLive(ctx, p.key, r.uid)
	if !found {
		if r.ahead.End(); err == nil {
			r.freshness.readLive("")
		}
		return false, err
	}
	r.ahead.End(wake.Version{ResourceVersion: live.GetResourceVersion(), HasFinalizer: p.app.hasFinalizer(live), Status: live})
	r.freshness.readLive(live.GetResourceVersion())
	p.read = live
	return true, nil
}

func (a *App[T]) readLive(ctx context.Context, key reconcile.Request, uid types.UID) (live T, found bool, err error) {
	live = a.newObject()
	if err = a.live.Get(ctx, key.NamespacedName, live); apierror.Gone(err) {
		return live, false, nil
	}
	return live, err == nil && live.GetUID() == uid, err
}

func (a *App[T]) hasFinalizer(obj T) bool {
	return a.opts.Finalizer != "" && finalizer.Has(obj, a.opts.Finalizer, a.opts.FormerFinalizers...)
}

// redacted returns err for the log.
func (a *App[T]) redacted(err error) error { return errors.New(a.opts.Redact(err.Error())) }
