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

func isPanic(err error) bool {
	_, ok := errors.AsType[*panicError](err)
	return ok
}

// protect turns a panic in f into an error.
func protect(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &panicError{fmt.Sprint(v), debug.Stack()}
		}
	}()
	return f()
}

// goexit is the text for a function that ended its goroutine.
const goexit = "runtime.Goexit was called, as by a failed assertion in a test"

// isolate is protect that also survives runtime.Goexit. Nothing can recover from
// that, so f gets a goroutine of its own.
func isolate(f func()) error {
	result := make(chan error, 1)
	go func() {
		growStack(0)
		var err error
		returned := false
		defer func() {
			if !returned {
				err = &panicError{goexit, debug.Stack()}
			}
			result <- err
		}()
		err = protect(func() error { f(); return nil })
		returned = true
	}()
	return <-result
}

// growStack gives a new goroutine the stack that a reconcile needs, while there is
// nothing on it to copy. Growing it step by step takes a third of an idle reconcile's CPU.
//
//go:noinline
func growStack(i int) byte {
	var frame [8 << 10]byte
	return frame[i]
}

// call runs Apply or Cleanup on p.obj, under a context that events can end.
func (p *pass[T]) call(ctx context.Context, name hookName, hook func(context.Context, T) (Result, error), timeout time.Duration) (result Result, o Outcome) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !p.record.interrupts.start(runningHook{p.read.GetUID(), name, cancel}) {
		return Result{}, Outcome{State: interrupted}
	}
	defer p.record.interrupts.finish()

	o = p.measure(ctx, name, func(ctx context.Context) Outcome {
		progress := &progress[T]{pass: p, ctx: ctx}
		defer progress.close()
		hookCtx := context.WithValue(ctx, progressKey{}, progressSaver(progress))
		if timeout > 0 {
			var cancel context.CancelFunc
			hookCtx, cancel = context.WithTimeoutCause(hookCtx, timeout, fmt.Errorf("the hook took more than %s: %w", timeout, context.DeadlineExceeded))
			defer cancel()
		}
		err := protect(func() (err error) {
			result, err = hook(hookCtx, p.obj)
			return err
		})
		// A deadline is a failure. Being canceled, by an event or a shutdown, is not.
		if err != nil && !isPanic(err) && errors.Is(ctx.Err(), context.Canceled) {
			log.FromContext(ctx).V(1).Info("Hook was interrupted", "cause", context.Cause(ctx).Error())
			return Outcome{State: interrupted}
		}
		return p.classify(result, err)
	})
	return result, o
}

// measure gives the run of a hook its span and its metrics.
func (p *pass[T]) measure(ctx context.Context, name hookName, run func(context.Context) Outcome) (o Outcome) {
	metrics := p.app.metrics.hooks[name]
	started := metrics.begin()
	ctx, span := p.app.tracer.start(ctx, string(name))
	defer func() {
		if o.State == "" { // run did not return
			o = Outcome{State: Failed, Err: &panicError{text: goexit}}
		}
		metrics.end(started, o.State)
		span.endHook(o)
	}()
	return run(ctx)
}

func (p *pass[T]) classify(result Result, err error) Outcome {
	if isPanic(err) {
		result.Reason = reasonPanicked
	}
	o := classify(result, err, p.app.opts.Redact)
	o.RunRequest = p.request
	return o
}
