package app

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/draft"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/app/internal/wake"
)

// pass is one reconcile of an object.
type pass[T client.Object] struct {
	app    *App[T]
	record *record[T]
	key    reconcile.Request
	why    wake.Reason

	read         T // shares its contents with the cache, so only the control functions get it
	obj          T // the copy for the other hooks
	status       draft.Status[T]
	outsideCache bool // so read is from the server
	foreign      bool // it is not known to be ours, so no outcome is written to it

	period  time.Duration
	request string

	next        reconcile.Result // unless a retry comes sooner
	failure     error            // all that went wrong
	retry       bool
	wroteStatus bool
}

// run carries out the step for the situation, and schedules the next reconcile.
func (p *pass[T]) run(ctx context.Context, s situation) reconcile.Result {
	r := p.record
	switch s.step() {
	case stepWaitForCache:
		r.wakes.Add(p.why)
		return r.schedule.WaitForCache()
	case stepSlowDown:
		r.wakes.Add(p.why)
		return p.slowDown(ctx)
	case stepForget:
		p.saveOutsideCache(ctx)
	default:
		r.schedule.CacheCaughtUp()
		p.runHooks(ctx, s)
	}

	if p.wroteStatus && p.why.CanLoop() {
		r.schedule.CountLoop()
	}
	if p.retry || r.unsaved != nil {
		return schedule.Sooner(r.schedule.Failed(retryAfter(p.failure), p.period), p.next)
	}
	r.schedule.Recovered()
	if s.absent || p.outsideCache && p.next.IsZero() {
		r.schedule.Reset()
		p.app.refs.Forget(ctx, p.key)
		p.app.records.forget(p.key)
	}
	return p.next
}

// runHooks is the part of a pass that calls the operator's functions. Whatever
// they do, the status is saved.
func (p *pass[T]) runHooks(ctx context.Context, s situation) {
	if p.why.IsChange() {
		p.record.schedule.Changed()
	}
	p.obj, p.status, p.foreign = clone(p.read), draft.From(p.read), true
	p.restoreUnsaved(ctx)
	err := isolate(func() { p.act(ctx, s) })
	if err != nil {
		err = isolate(func() { p.conclude(ctx, p.classify(Result{}, err)) })
	}
	if err != nil { // Report has ended the goroutine
		p.fail(ctx, err, reasonPanicked)
		p.save(ctx)
	}
}

// act completes the situation, asking the operator no more than the step depends
// on, and takes that step.
func (p *pass[T]) act(ctx context.Context, s situation) {
	a, hooks := p.app, &p.app.hooks
	s.unmanaged = s.unmanaged || !hooks.manages(p.read)
	s.handOver, s.cleanup = a.opts.OnLeave == LeaveHandOver, hooks.Cleanup != nil
	s.deleting, s.finalizer = p.read.GetDeletionTimestamp() != nil, a.hasFinalizer(p.read)
	p.foreign = s.unmanaged
	refsErr := p.trackRefs(ctx, s.unmanaged && s.step() == stepNothing)
	if s.step() == stepCleanup {
		s.orphan = askSafely(hooks.Orphan, p.read)
	}
	if s.step() == stepApply {
		s.canceled, s.paused = ask(hooks.Canceled, p.read), ask(hooks.Paused, p.read)
	}
	var invalid Outcome
	if s.step() == stepApply {
		p.request = ask(hooks.RunRequest, p.read)
		invalid, s.invalid = p.validate(ctx, refsErr)
	}
	if s.step() == stepApply {
		p.next, s.notDue = p.untilDue(s)
	}

	switch s.step() {
	case stepNothing, stepPostpone:
		p.save(ctx)
	case stepRelease:
		if s.orphan {
			log.FromContext(ctx).Info("Orphaning: the object goes without its clean-up")
			p.event(false, "Orphaned", "released without clean-up")
		}
		p.release(ctx, nil)
	case stepCleanup:
		if refsErr != nil {
			log.FromContext(ctx).Error(a.redacted(refsErr), "Could not track references")
		}
		p.cleanup(ctx)
	case stepCanceled:
		p.conclude(ctx, Outcome{State: Canceled, Reason: string(Canceled), Message: "reconciliation is canceled"})
	case stepPaused:
		p.conclude(ctx, Outcome{State: Paused, Reason: string(Paused), Message: "reconciliation is paused"})
	case stepStall:
		p.conclude(ctx, invalid)
	case stepApply:
		p.apply(ctx)
	}
}

func (p *pass[T]) trackRefs(ctx context.Context, none bool) error {
	if p.app.hooks.Refs == nil {
		return nil
	}
	if none {
		p.app.refs.Forget(ctx, p.key)
		return nil
	}
	return protect(func() error { return p.app.refs.Track(ctx, p.key, p.app.hooks.Refs(p.obj)) })
}

func (p *pass[T]) slowDown(ctx context.Context) reconcile.Result {
	next, first := p.record.schedule.SlowDown()
	if first {
		const note = "each run changes the status and is followed by another wake-up, so runs are slowed down; " +
			"look for a cycle of references, or for another writer of this status"
		log.FromContext(ctx).Error(errors.New(note), "The object does not come to rest", "wake", p.why.String())
		p.event(true, "ReconcileLoop", note)
	}
	return next
}

// conclude reports an outcome, saves the status, and records an Event.
func (p *pass[T]) conclude(ctx context.Context, o Outcome) {
	r := p.record
	if o.State == interrupted {
		r.schedule.Concluded(false, "")
		p.save(ctx)
		return
	}
	if o.State == Failed {
		p.fail(ctx, o.Err, o.Reason)
	} else if o.Err != nil {
		p.logFailure(ctx, o.Err, o.Reason)
	}
	if err := p.report(o); err != nil {
		p.fail(ctx, err, reasonPanicked)
	}
	r.schedule.Concluded(!p.retry && (o.State == Succeeded || o.State == Stalled), o.RunRequest)
	p.save(ctx)
	if !p.foreign {
		o = asReported(p.obj, o)
	}
	p.announce(o)
}

// report has the operator write an outcome into p.obj.
func (p *pass[T]) report(o Outcome) error {
	if p.foreign {
		return nil
	}
	// The hook may have read or written the object again, and so moved it on to
	// a generation that it has not worked on.
	p.obj.SetGeneration(p.read.GetGeneration())
	return protect(func() error { p.app.hooks.Report(p.obj, o); return nil })
}

// fail logs an error, and has the reconcile retried.
func (p *pass[T]) fail(ctx context.Context, err error, reason string) {
	p.retry = true
	p.logFailure(ctx, err, reason)
}

func (p *pass[T]) logFailure(ctx context.Context, err error, reason string) {
	p.failure = errors.Join(p.failure, err)
	logger := log.FromContext(ctx)
	if panicked, ok := errors.AsType[*panicError](err); ok {
		logger = logger.WithValues("stack", string(panicked.stack))
	}
	logger.Error(p.app.redacted(err), "Reconciliation failed", "reason", reason)
}
