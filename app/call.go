package app

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// panicError is a panic in one of the operator's functions.
type panicError struct {
	text  string
	stack []byte
}

func (e *panicError) Error() string { return "panic: " + e.text }

func protect(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &panicError{fmt.Sprint(v), debug.Stack()}
		}
	}()
	return f()
}

// call runs Apply or Cleanup on p.obj, under a context that events can end.
func (p *pass[T]) call(ctx context.Context, cleanup bool, timeout time.Duration) (Result, Outcome) {
	hook, metrics := p.app.hooks.Apply, p.app.metrics.apply
	if cleanup {
		hook, metrics = p.app.hooks.Cleanup, p.app.metrics.cleanup
	}
	hookCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !p.record.start(running{p.read.GetUID(), cleanup}, cancel) {
		return Result{}, Outcome{State: interrupted}
	}
	defer p.record.finish()
	p.record.handled = p.wakes

	progress := &progress[T]{pass: p, ctx: ctx}
	started := metrics.begin()
	var result Result
	err := protect(func() (err error) {
		ctx := context.WithValue(hookCtx, progressKey{}, progressSaver(progress))
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the hook took more than %s: %w", timeout, context.DeadlineExceeded))
			defer cancel()
		}
		result, err = hook(ctx, p.obj)
		return err
	})
	progress.close()

	o := p.classify(result, err)
	// A deadline is a failure. Being canceled, by an event or a shutdown, is not.
	if _, panicked := errors.AsType[*panicError](err); err != nil && !panicked && errors.Is(hookCtx.Err(), context.Canceled) {
		log.FromContext(ctx).V(1).Info("Hook was interrupted", "cause", context.Cause(hookCtx).Error())
		o = Outcome{State: interrupted}
	}
	metrics.end(started, o.State)
	return result, o
}

func (p *pass[T]) classify(result Result, err error) Outcome {
	if _, panicked := errors.AsType[*panicError](err); panicked {
		result.Reason = "Panicked"
	}
	o := classify(result, err, p.app.opts.Redact)
	o.RunRequest = p.request
	return o
}

// report has the operator write an outcome into p.obj.
func (p *pass[T]) report(o Outcome) error {
	// The hook may have read or written the object again, and so moved it on to
	// a generation that it has not worked on.
	p.obj.SetGeneration(p.read.GetGeneration())
	return protect(func() error { p.app.hooks.Report(p.obj, o); return nil })
}

// conclude reports an outcome, saves the status, and tells the world.
func (p *pass[T]) conclude(ctx context.Context, o Outcome) {
	r := p.record
	r.unfinished = o.State != Succeeded && o.State != Stalled
	if o.State == interrupted {
		p.save(ctx)
		return
	}
	if o.RunRequest != "" {
		r.request = o.RunRequest
	}
	if o.Err != nil {
		p.logFailure(ctx, o.Err, o.Reason)
	}
	p.failed = p.failed || o.State == Failed
	if err := p.report(o); err != nil {
		p.logFailure(ctx, err, "Panicked")
		p.failed = true
	}
	p.save(ctx)

	o = asReported(p.obj, o)
	// After a restart, only a write shows that this is a transition.
	_, written := r.snapshot()
	if !r.gone && (o.State != r.state || o.Reason != r.reason) && (r.state != "" || written != "") {
		p.app.event(p.read, o.Err != nil, o.Reason, o.Message)
	}
	r.state, r.reason = o.State, o.Reason
}

func (p *pass[T]) logFailure(ctx context.Context, err error, reason string) {
	logger := log.FromContext(ctx)
	if panicked, ok := errors.AsType[*panicError](err); ok {
		logger = logger.WithValues("stack", string(panicked.stack))
	}
	logger.Error(p.app.redacted(err), "Reconciliation failed", "reason", reason)
}
