package app

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// validate returns the outcome of an object that Apply cannot work on, because of
// its spec or of its references.
func (p *pass[T]) validate(ctx context.Context, refsErr error) (o Outcome, invalid bool) {
	hooks := &p.app.hooks
	if hooks.Validate != nil {
		o = p.measure(ctx, hookValidate, func(context.Context) Outcome {
			return p.classify(Result{}, protect(func() error {
				if err := hooks.Validate(p.obj); err != nil {
					return reconcile.TerminalError(err)
				}
				return nil
			}))
		})
		if o.State == Stalled {
			o.Reason = ReasonInvalidSpec
		}
		if o.State != Succeeded {
			return o, true
		}
	}
	p.period = ask(hooks.SyncPeriod, p.read)
	return p.classify(Result{}, refsErr), refsErr != nil
}

// untilDue schedules Apply for later, if it can be put off.
func (p *pass[T]) untilDue(s situation) (next reconcile.Result, later bool) {
	due := p.app.hooks.Due
	if due == nil || s.cleanup && !s.finalizer || p.record.schedule.MustRun(p.read.GetGeneration(), p.request, p.history()) {
		return next, false
	}
	return p.record.schedule.Until(due(p.obj))
}

func (p *pass[T]) history() schedule.History {
	h := history(p.read)
	h.NewGeneration = h.NewGeneration || statusdiff.Identical(p.read, p.app.empty)
	return h
}

func (p *pass[T]) apply(ctx context.Context) {
	a, generation := p.app, p.read.GetGeneration()
	if a.hooks.Cleanup != nil {
		if err := p.addFinalizer(ctx); err != nil {
			if writeFailed(err) && !errors.Is(ctx.Err(), context.Canceled) {
				p.conclude(ctx, p.classify(Result{Reason: reasonFinalizerFailed}, err))
			}
			return
		}
	}
	if a.opts.ReportRunning && p.record.schedule.IsNew(generation, p.history()) {
		// The report and the save after Apply show whatever fails here.
		_ = p.report(Outcome{State: Running, Reason: string(Running), Message: fmt.Sprintf("working on generation %d", generation)})
		_ = p.saveEarly(ctx, clone(p.obj))
	}

	p.record.schedule.Applying(generation)
	result, o := p.call(ctx, hookApply, a.hooks.Apply, ask(a.hooks.Timeout, p.read))
	p.conclude(ctx, o)
	if o.State == Succeeded || o.State == Waiting {
		p.next = p.record.schedule.AfterApply(schedule.Run{
			Waiting: o.State == Waiting, Asked: result.RequeueAfter, Period: p.period, Due: ask(a.hooks.Due, p.obj),
		})
	}
}
