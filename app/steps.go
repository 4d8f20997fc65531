package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

// stepResult is what a step leaves to the rest of the reconcile.
type stepResult struct {
	outcome      Outcome // the zero value if there is nothing to report
	release      bool    // our finalizer is to go
	end          schedule.End
	requeueAfter time.Duration
	holdErr      error // it needs a retry, but is not the outcome
}

// run takes the step that the controls call for.
func (a *App[T]) run(ctx context.Context, r *record[T], obj T, c controls, refs references) (done stepResult) {
	step := c.step()
	if step == stepCleanup || step == stepCleanupUnlessInUse || step == stepCanceled || step == stepPaused {
		err := a.keepHolding(ctx, r, refs.named, c)
		defer func() { done.holdErr = err }()
	}
	switch step {
	case stepFail:
		return stepResult{outcome: a.redact.classify(Result{}, c.panicked)}
	case stepRelease:
		if c.orphan && c.cleanup {
			log.FromContext(ctx).Info("Orphaning: the object goes without its clean-up")
			a.event(r, c, Outcome{Reason: "Orphaned", Message: "released without clean-up"})
		}
		return stepResult{release: true}
	case stepCleanup:
		if refs.err != nil {
			log.FromContext(ctx).Error(a.redact.error(refs.err), "Could not track references")
		}
		return a.cleanup(ctx, r, obj, c)
	case stepCleanupUnlessInUse:
		return a.cleanupUnlessInUse(ctx, r, obj, c, refs)
	case stepCanceled:
		return stepResult{outcome: Outcome{State: Canceled, Reason: string(Canceled), Message: "reconciliation is canceled"}}
	case stepPaused:
		return stepResult{outcome: Outcome{State: Paused, Reason: string(Paused), Message: "reconciliation is paused"}}
	case stepApply:
		return a.apply(ctx, r, obj, c, refs)
	}
	return stepResult{}
}

func (a *App[T]) apply(ctx context.Context, r *record[T], obj T, c controls, refs references) (done stepResult) {
	defer func() { done.outcome.RunRequest = c.timing.RunRequest }()
	// Validate comes first, since an invalid spec explains why another function tripped.
	validated := a.validate(ctx, obj)
	if validated.State != Succeeded {
		return stepResult{outcome: validated, holdErr: a.keepHolding(ctx, r, refs.named, c)}
	}
	if err := cmp.Or(c.panicked, refs.err); err != nil {
		return stepResult{outcome: a.redact.classify(Result{}, err)}
	}
	o, held := a.holdRefs(ctx, r, refs.named, c)
	if !held {
		return stepResult{outcome: o}
	}
	due, isNew := r.schedule.Check(c.timing, func() schedule.History { return history(r.writer.Object(), a.empty) })
	if !due && (c.finalizer || !c.cleanup) {
		return stepResult{end: schedule.Postponed}
	}

	if c.cleanup {
		added, err := r.writer.AddFinalizer(ctx, obj)
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			return stepResult{outcome: a.redact.classify(Result{Reason: reasonFinalizerFailed}, err)}
		}
		if !added {
			return stepResult{}
		}
	}
	if !c.finalizer && a.sharesFinalizer() {
		c.finalizer = true
		o, held = a.holdRefs(ctx, r, refs.named, c)
		if !held {
			return stepResult{outcome: o}
		}
	}
	if a.opts.ReportRunning && isNew && !c.deleting {
		// The report and the save after Apply show whatever fails here.
		_ = a.report(obj, c, Outcome{State: Running, Reason: string(Running), Message: fmt.Sprintf("working on generation %d", c.timing.Generation)})
		_ = r.writer.Checkpoint(ctx, clone(obj))
	}

	result, o := a.call(ctx, r, obj, hookApply, a.hooks.Apply, c)
	done = stepResult{outcome: o, end: schedule.Unfinished, requeueAfter: result.RequeueAfter}
	switch o.State {
	case Succeeded:
		done.end = schedule.Succeeded
	case Waiting:
		done.end = schedule.Waiting
	case Stalled:
		done.end = schedule.Stalled
	}
	return done
}

func (a *App[T]) validate(ctx context.Context, obj T) Outcome {
	if a.hooks.Validate == nil {
		return Outcome{State: Succeeded}
	}
	_, o := runHook(ctx, &a.instruments, hookValidate, 0, func(context.Context) (Result, error) {
		if err := a.hooks.Validate(obj); err != nil {
			return Result{Reason: ReasonInvalidSpec}, reconcile.TerminalError(err)
		}
		return Result{}, nil
	})
	return o
}

func (a *App[T]) cleanup(ctx context.Context, r *record[T], obj T, c controls) stepResult {
	result, o := a.call(ctx, r, obj, hookCleanup, a.hooks.Cleanup, c)
	if o.State == Waiting {
		return stepResult{outcome: o, end: schedule.CleanupWaiting, requeueAfter: result.RequeueAfter}
	}
	return stepResult{outcome: neverTerminal(result, o), release: o.State == Succeeded}
}

// neverTerminal is for the hooks that a deletion waits for.
func neverTerminal(result Result, o Outcome) Outcome {
	if o.State == Stalled {
		o.State, o.Reason = Failed, cmp.Or(result.Reason, string(Failed))
	}
	return o
}

// call runs a hook under a context that events can cancel, and through which
// the hook can save its progress.
func (a *App[T]) call(ctx context.Context, r *record[T], obj T, name hookName, hook func(context.Context, T) (Result, error), c controls) (Result, Outcome) {
	uid := r.writer.Object().GetUID()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allowed := r.inbox.BeginHook(inbox.Hook{UID: uid, IsCleanup: name != hookApply, Deleted: c.deleting, Cancel: cancel})
	if !allowed {
		return Result{}, Outcome{State: interrupted}
	}
	defer r.inbox.EndHook()

	return runHook(ctx, &a.instruments, name, c.timeout, func(ctx context.Context) (Result, error) {
		run := &hookRun[T]{app: a, record: r, name: name, progress: progress[T]{ctx: ctx, writer: &r.writer, uid: uid, interval: a.opts.ProgressInterval}}
		defer run.end()
		return hook(context.WithValue(ctx, hookKey{}, run), obj)
	})
}
