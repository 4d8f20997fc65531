package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

// Reconcile reconciles an object once, for the controller of [App.Builder]. It returns a
// failure with its text redacted, for that controller to log and count. The controller's
// queue learns the delay of the retry from the App.
func (a *App[T]) Reconcile(ctx context.Context, req reconcile.Request) (next reconcile.Result, err error) {
	r := a.records.get(req)
	r.busy.Lock()
	defer r.busy.Unlock()
	defer r.writer.Done()

	why := r.takeReasons()
	if logger := logr.FromContextOrDiscard(ctx).V(1); logger.Enabled() {
		logger.Info("Starting a reconcile", "wake", why.String())
	}
	var failure error
	ctx, span := a.startReconcile(ctx, a.opts.Name, req, why)
	defer func() { a.endSpan(span, "", failure) }()
	next, failure = a.reconcile(ctx, r, why)
	r.requeues.Store(next.RequeueAfter > 0)
	if failure == nil {
		return next, nil
	}

	if panicked, ok := errors.AsType[*panicError](failure); ok {
		log.FromContext(ctx).Error(a.redact.error(panicked), "A function of the operator panicked", "stack", string(panicked.stack))
	}
	if next.RequeueAfter == 0 {
		return next, reconcile.TerminalError(a.redact.error(failure))
	}
	r.retryDelay.Store(int64(next.RequeueAfter))
	return reconcile.Result{Priority: next.Priority}, a.redact.error(failure)
}

// reconcile returns when to run next, also beside an error.
func (a *App[T]) reconcile(ctx context.Context, r *record[T], why inbox.Reason) (reconcile.Result, error) {
	// Read.
	found, wait, err := a.read(ctx, r, why)
	if err != nil || wait > 0 {
		r.inbox.Add(why)
	}
	if found == nowhere {
		return a.finish(ctx, r, err)
	}
	if wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	delay, first := r.schedule.Begin(why)
	if first {
		a.reportLoop(ctx, r, why)
	}
	if delay.RequeueAfter > 0 {
		r.inbox.Add(why)
		return delay, nil
	}
	obj, err := r.writer.Copy()
	if err != nil {
		log.FromContext(ctx).Error(a.redact.error(err), "The unsaved status cannot be encoded")
	}

	// Decide.
	c := a.controlsOf(obj)
	c.unmanaged = c.unmanaged || found == outsideCache
	if c.left() {
		r.writer.Leave(obj)
	}

	// Run.
	named, refsErr := a.trackRefs(ctx, r, obj, c)
	done := a.run(ctx, r, obj, c, references{named, refsErr})
	if done.end >= schedule.CleanupWaiting {
		a.followRefs(r, obj, named)
	}

	// Report and save.
	if done.release {
		err = a.release(ctx, r, obj, c, done.outcome)
	} else {
		err = a.conclude(ctx, r, obj, c, done.outcome)
	}
	if done.release && found == outsideCache {
		a.dropRefs(r, named)
	}
	a.countObject(r, obj, c, done.end, err)

	// Schedule.
	next, err := a.schedule(r, obj, c, done, why, errors.Join(err, done.holdErr))
	if found == outsideCache && next.IsZero() {
		return a.finish(ctx, r, nil)
	}
	return next, err
}

// place is where an object was found.
type place int

const (
	nowhere place = iota
	inCache
	outsideCache // it has left the cache's selector, and needs its clean-up
)

// read gives the object to the writer. A positive wait says that the cache is behind.
func (a *App[T]) read(ctx context.Context, r *record[T], why inbox.Reason) (found place, wait time.Duration, err error) {
	cached := a.newObject()
	err = a.cache.Get(ctx, r.key.NamespacedName, cached, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return a.readOutsideCache(ctx, r)
	}
	// A watch may name an object of another installation. Only its words tell this error from others.
	if err != nil && strings.HasSuffix(err.Error(), "unknown namespace for the cache") {
		return nowhere, 0, nil
	}
	if err != nil {
		return nowhere, 0, fmt.Errorf("read from the cache: %w", err)
	}
	if kind := cached.GetObjectKind(); kind.GroupVersionKind().Empty() {
		kind.SetGroupVersionKind(a.gvk) // as the cache does on a deep copy
	}
	r.setUID(cached.GetUID())
	return inCache, r.writer.Read(ctx, cached, why&inbox.Restored != 0), nil
}

// finish forgets an object that is not in the cache, unless a failure needs a retry.
func (a *App[T]) finish(ctx context.Context, r *record[T], failure error) (reconcile.Result, error) {
	err := r.writer.SaveUnsaved(ctx)
	if err != nil {
		failure = errors.Join(failure, fmt.Errorf("save the status of an object that left the cache: %w", err))
	}
	if failure != nil {
		return r.schedule.Next(schedule.Run{Failed: true}), failure
	}
	r.schedule.Reset()
	r.unsubscribe("")
	a.metrics.count(&r.counted, "")
	_ = a.refs.Track(ctx, r.key, nil) // only a reference can fail
	a.records.forget(r)
	return reconcile.Result{}, nil
}

// conclude reports an outcome, if there is one, saves the status, and records an Event.
// It returns its own failures, and not that of the outcome.
func (a *App[T]) conclude(ctx context.Context, r *record[T], obj T, c controls, o Outcome) error {
	if o.State == "" || o.State == interrupted {
		return a.save(ctx, r, obj, c)
	}
	reportErr := a.report(obj, c, o)
	saveErr := a.save(ctx, r, obj, c)
	a.announce(r, obj, c, o)
	return errors.Join(reportErr, saveErr)
}

// release removes our finalizer. It concludes first only if the object will outlive
// the finalizer, and a failure to save the status does not hold the object up.
func (a *App[T]) release(ctx context.Context, r *record[T], obj T, c controls, o Outcome) (concludeErr error) {
	if r.writer.OutlivesFinalizer() {
		concludeErr = a.conclude(ctx, r, obj, c, o)
	}
	err := r.writer.RemoveFinalizer(ctx)
	if err == nil {
		return concludeErr
	}
	// Cleanup will run again, so it needs what it has put in the status.
	concludeErr = a.conclude(ctx, r, obj, c, a.redact.classify(Result{Reason: reasonFinalizerFailed}, err))
	return errors.Join(err, concludeErr)
}

// report has the operator write an outcome into obj, unless that is another controller's.
func (a *App[T]) report(obj T, c controls, o Outcome) error {
	if c.unmanaged {
		return nil
	}
	// The hook may have read or written the object again, and so moved it on to
	// a generation that it has not worked on.
	obj.SetGeneration(c.timing.Generation)
	return protect(func() error {
		a.hooks.Report(obj, o)
		return nil
	})
}

func (a *App[T]) save(ctx context.Context, r *record[T], obj T, c controls) error {
	failedBefore := r.writer.HasUnsaved()
	err := r.writer.Save(ctx, obj)
	if err == nil {
		return nil
	}
	if !failedBefore {
		a.event(r, c, Outcome{Reason: reasonStatusNotSaved, Message: a.redact.error(err).Error(), Err: err})
	}
	return fmt.Errorf("%s: %w", reasonStatusNotSaved, err)
}

// schedule says when to run next. err is the failure of holding, reporting and saving, and is
// returned together with that of the step.
func (a *App[T]) schedule(r *record[T], obj T, c controls, done stepResult, why inbox.Reason, err error) (reconcile.Result, error) {
	run := schedule.Run{Object: c.timing, End: done.end, RequeueAfter: done.requeueAfter, InUse: r.users != "" && c.step() == stepCleanupUnlessInUse}
	// Nothing shows whether a hook has patched the metadata.
	run.MayLoop = why.CanLoop() && (r.writer.WroteStatus() || len(r.chosen) > 0 || why&inbox.MetadataChanged != 0)
	if run.End == schedule.Succeeded || run.End == schedule.Waiting {
		run.Due = ask(a.hooks.Due, obj, &err) // Apply and Report have changed the status
	}
	if run.End > schedule.Unfinished && isPanic(err) {
		run.End = schedule.Unfinished // so that Due does not put off the retry
	}
	run.Failed = err != nil || done.outcome.State == Failed
	err = errors.Join(done.outcome.Err, err)
	run.RetryAfter = retryAfter(err)
	return r.schedule.Next(run), err
}

func (a *App[T]) reportLoop(ctx context.Context, r *record[T], why inbox.Reason) {
	err := errors.New("each run is followed by another change, so runs are slowed down; " +
		"look for a cycle of references, another writer of this status, or a label or annotation that keeps changing")
	log.FromContext(ctx).Error(err, "The object does not come to rest", "wake", why.String())
	a.event(r, a.controlsOf(r.writer.Object()), Outcome{Reason: "ReconcileLoop", Message: err.Error(), Err: err})
}
