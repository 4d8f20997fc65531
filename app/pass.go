package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
)

// pass is one reconciliation of an object that is current.
type pass[T client.Object] struct {
	app    *App[T]
	record *record[T]
	wakes  uint64 // those that came before the object was read
	read   T      // the object as it was read; hooks never get it
	saved  T      // the object with the status that the server has
	obj    T      // the hooks' copy
	// doubtful is a snapshot whose save failed, and which the server may have.
	doubtful *T
	// partial is set if the server took only a part of an earlier snapshot.
	partial bool

	period  time.Duration
	request string
	next    reconcile.Result
	failed  bool // so next is a back-off
}

func newPass[T client.Object](a *App[T], r *record[T], obj T, wakes uint64) *pass[T] {
	return &pass[T]{app: a, record: r, wakes: wakes, read: obj, saved: obj, obj: clone(obj)}
}

func (p *pass[T]) run(ctx context.Context) reconcile.Result {
	p.restoreUnsaved(ctx)
	if err := protect(func() error { p.decide(ctx); return nil }); err != nil {
		p.conclude(ctx, p.classify(Result{}, err))
	}
	if !p.failed && p.record.unsaved == nil {
		p.record.failures = 0
		return p.next
	}
	p.record.failures++
	p.record.unfinished = p.record.unfinished || p.failed
	return reconcile.Result{RequeueAfter: soonest(backoff(p.record.failures, p.period), p.next.RequeueAfter)}
}

func (p *pass[T]) decide(ctx context.Context) {
	hooks := &p.app.hooks
	refsErr := p.trackRefs()
	s := situation{deleting: p.read.GetDeletionTimestamp() != nil, cleanup: hooks.Cleanup != nil}
	if s.deleting {
		s.finalizer, s.orphan = p.app.hasFinalizer(p.read) && !p.record.released, askSafely(hooks.Orphan, p.read)
	} else {
		s.canceled, s.paused = ask(hooks.Canceled, p.read), ask(hooks.Paused, p.read)
	}
	switch s.step() {
	case stepNothing:
		p.save(ctx)
	case stepRelease:
		if s.orphan && s.cleanup {
			log.FromContext(ctx).Info("Orphaning: the object goes without its clean-up")
			p.app.event(p.read, false, "Orphaned", "released without clean-up")
		}
		p.release(ctx, nil)
	case stepCleanup:
		if refsErr != nil {
			log.FromContext(ctx).Error(p.app.redacted(refsErr), "Could not track references")
		}
		p.cleanup(ctx)
	case stepCanceled:
		p.conclude(ctx, Outcome{State: Canceled, Reason: string(Canceled), Message: "reconciliation is canceled"})
	case stepPaused:
		p.conclude(ctx, Outcome{State: Paused, Reason: string(Paused), Message: "reconciliation is paused"})
	case stepApply:
		p.apply(ctx, refsErr)
	}
}

func (p *pass[T]) trackRefs() error {
	if p.app.hooks.Refs == nil {
		return nil
	}
	return protect(func() error {
		refs := p.app.hooks.Refs(p.read)
		p.app.refs.Set(client.ObjectKeyFromObject(p.read), refs...)
		for _, ref := range refs {
			if p.app.refKinds[ref.Kind] == nil {
				return reconcile.TerminalError(fmt.Errorf("the operator refers to kind %q without watching it; add it to Options.RefKinds", ref.Kind))
			}
		}
		return nil
	})
}

func (p *pass[T]) apply(ctx context.Context, refsErr error) {
	a, r := p.app, p.record
	p.request = ask(a.hooks.RunRequest, p.read)
	if o, ok := p.validate(); !ok {
		p.conclude(ctx, o)
		return
	}
	p.period = ask(a.hooks.SyncPeriod, p.read)
	if refsErr != nil {
		p.conclude(ctx, p.classify(Result{}, refsErr))
		return
	}
	if remaining := p.untilDue(); remaining > 0 {
		p.next = routine(remaining)
		p.save(ctx)
		return
	}
	if a.hooks.Cleanup != nil && !p.addFinalizer(ctx) {
		return
	}
	if a.opts.ReportRunning && p.newGeneration() {
		// The report and the save after Apply show whatever fails here.
		_ = p.report(Outcome{State: Running, Reason: string(Running), Message: fmt.Sprintf("working on generation %d", p.read.GetGeneration())})
		_ = p.saveEarly(ctx, clone(p.obj))
	}

	r.generation = p.read.GetGeneration()
	result, o := p.call(ctx, false, ask(a.hooks.Timeout, p.read))
	p.conclude(ctx, o)
	r.runAt = time.Time{}
	if o.State != Succeeded && o.State != Waiting {
		return
	}
	var untilDue time.Duration
	if result.RequeueAfter > 0 {
		r.runAt = a.opts.Clock.Now().Add(result.RequeueAfter)
	}
	if due := ask(a.hooks.Due, p.obj); !due.IsZero() {
		if untilDue = due.Sub(a.opts.Clock.Now()); untilDue <= 0 && o.State == Succeeded {
			untilDue = overdueDelay
		}
	}
	p.next = routine(soonest(jitter(p.period), untilDue))
	if asked := result.RequeueAfter; asked > 0 && soonest(asked, p.next.RequeueAfter) == asked {
		p.next = reconcile.Result{RequeueAfter: asked}
	}
}

// routine schedules a run that real changes may overtake.
func routine(after time.Duration) reconcile.Result {
	if after == 0 {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: after, Priority: new(ctrlhandler.LowPriority)}
}

func (p *pass[T]) validate() (Outcome, bool) {
	if p.app.hooks.Validate == nil {
		return Outcome{}, true
	}
	started := p.app.metrics.validate.begin()
	o := p.classify(Result{}, protect(func() error {
		if err := p.app.hooks.Validate(p.read); err != nil {
			return reconcile.TerminalError(err)
		}
		return nil
	}))
	if o.State == Stalled {
		o.Reason = ReasonInvalidSpec
	}
	p.app.metrics.validate.end(started, o.State)
	return o, o.State == Succeeded
}

func (p *pass[T]) newGeneration() bool {
	if p.record.generation != 0 {
		return p.record.generation != p.read.GetGeneration()
	}
	stored, _ := history(p.read)
	return stored || p.wakes != p.record.handled || statusdiff.Identical(p.read, p.app.empty)
}

// untilDue returns the time for which Apply can be put off.
func (p *pass[T]) untilDue() time.Duration {
	a, r := p.app, p.record
	if a.hooks.Due == nil {
		return 0
	}
	_, leftOver := history(p.read)
	if p.wakes != r.handled || r.unfinished || r.generation == 0 && leftOver || p.newGeneration() ||
		p.request != "" && p.request != r.request || a.hooks.Cleanup != nil && !a.hasFinalizer(p.read) {
		return 0
	}
	due := a.hooks.Due(p.obj)
	if !r.runAt.IsZero() && r.runAt.Before(due) {
		due = r.runAt
	}
	return due.Sub(a.opts.Clock.Now())
}

// addFinalizer reports whether Apply may start.
func (p *pass[T]) addFinalizer(ctx context.Context) bool {
	a := p.app
	err := a.write(p.record, func() (uidpatch.Versions, error) {
		return write.AddFinalizer(ctx, a.client, p.obj, a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
	if err != nil && !vanished(err) && !errors.Is(err, finalizer.ErrDeleting) && !errors.Is(ctx.Err(), context.Canceled) {
		p.conclude(ctx, p.classify(Result{Reason: "FinalizerFailed"}, err))
	}
	return err == nil
}

func (p *pass[T]) cleanup(ctx context.Context) {
	p.period = askSafely(p.app.hooks.SyncPeriod, p.read)
	result, o := p.call(ctx, true, askSafely(p.app.hooks.Timeout, p.read))
	switch o.State {
	case Succeeded:
		p.release(ctx, &o)
		return
	case Waiting:
		p.next.RequeueAfter = soonest(cmp.Or(max(result.RequeueAfter, 0), cleanupRecheck), p.period)
	case Stalled:
		o.State, o.Reason = Failed, cmp.Or(result.Reason, string(Failed))
	}
	p.conclude(ctx, o)
}

// release removes our finalizer. The status is saved first only if the object
// will outlive that, and a failure to save it does not hold the object up.
func (p *pass[T]) release(ctx context.Context, o *Outcome) {
	a := p.app
	finish := func() {
		if o != nil {
			p.conclude(ctx, *o)
		} else {
			p.save(ctx)
		}
	}
	outlives := false
	for _, f := range p.read.GetFinalizers() {
		outlives = outlives || f != a.opts.Finalizer && !slices.Contains(a.opts.FormerFinalizers, f)
	}
	if outlives {
		finish()
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	err := a.write(p.record, func() (uidpatch.Versions, error) {
		return write.RemoveFinalizer(ctx, a.client, clone(p.read), a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
	if err == nil || vanished(err) {
		if p.record.released = true; !outlives {
			p.record.unsaved = nil
		}
		return
	}
	// Cleanup will run again, so it needs what it has put in the status.
	p.conclude(ctx, p.classify(Result{Reason: "FinalizerFailed"}, err))
}
