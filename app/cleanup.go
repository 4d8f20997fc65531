package app

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

// cleanupRecheck is the default delay of a Cleanup that waits.
const cleanupRecheck = 30 * time.Second

func (p *pass[T]) cleanup(ctx context.Context) {
	hooks := &p.app.hooks
	p.period = askSafely(hooks.SyncPeriod, p.read)
	result, o := p.call(ctx, hookCleanup, hooks.Cleanup, askSafely(hooks.Timeout, p.read))
	switch o.State {
	case Succeeded:
		p.release(ctx, &o)
		return
	case Waiting:
		p.next = schedule.Sooner(schedule.Asked(cmp.Or(max(result.RequeueAfter, 0), cleanupRecheck)), schedule.Asked(p.period))
	case Stalled:
		o.State, o.Reason = Failed, cmp.Or(result.Reason, string(Failed))
	}
	p.conclude(ctx, o)
}

// release removes our finalizer, after the outcome of Cleanup if that has run. The
// status is saved first only if the object will outlive the finalizer, and a
// failure to save it does not hold the object up.
func (p *pass[T]) release(ctx context.Context, o *Outcome) {
	opts := &p.app.opts
	outlives := p.read.GetDeletionTimestamp() == nil || slices.ContainsFunc(p.read.GetFinalizers(), func(name string) bool {
		return name != opts.Finalizer && !slices.Contains(opts.FormerFinalizers, name)
	})
	if outlives && o != nil {
		p.conclude(ctx, *o)
	} else if outlives {
		p.save(ctx)
	}
	if err := p.removeFinalizer(ctx); writeFailed(err) {
		// Cleanup will run again, so it needs what it has put in the status.
		p.conclude(ctx, p.classify(Result{Reason: reasonFinalizerFailed}, err))
		return
	}
	if p.record.freshness.removedFinalizer(); !outlives {
		p.record.unsaved = nil
	}
}
