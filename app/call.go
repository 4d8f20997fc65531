package app

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// hookName names a hook in metrics, spans and Events.
type hookName string

const (
	hookValidate hookName = "Validate"
	hookApply    hookName = "Apply"
	hookCleanup  hookName = "Cleanup"
	hookInUse    hookName = "InUse"
)

// instruments are the metrics and the tracer of an App, and the redaction of its errors.
type instruments struct {
	metrics appMetrics
	tracer  trace.Tracer // nil if nothing is traced
	redact  redactor
}

// observeWrite gives a write its span, and counts its failure.
func (in *instruments) observeWrite(ctx context.Context, name string) (context.Context, func(error)) {
	ctx, span := in.startSpan(ctx, name)
	return ctx, func(failure error) {
		if failure != nil {
			in.metrics.writeFailures.Inc()
		}
		in.endSpan(span, "", failure)
	}
}

// runHook runs a hook with its time-out, span and metrics, and says how it ended.
func runHook(ctx context.Context, in *instruments, name hookName, timeout time.Duration, hook func(context.Context) (Result, error)) (result Result, o Outcome) {
	metrics := in.metrics.hooks[name]
	metrics.attempts.Inc()
	started := time.Now()
	hookCtx, span := in.startSpan(ctx, string(name))
	if timeout > 0 {
		var cancel context.CancelFunc
		hookCtx, cancel = context.WithTimeoutCause(hookCtx, timeout, fmt.Errorf("the hook took more than %s: %w", timeout, context.DeadlineExceeded))
		defer cancel()
	}
	panicked := protect(func() (err error) {
		result, err = hook(hookCtx)
		o = in.redact.classify(result, err) // which calls the error's methods, and they can panic too
		return nil
	})
	if panicked != nil {
		o = in.redact.classify(Result{}, panicked)
	} else if o.Err != nil && errors.Is(ctx.Err(), context.Canceled) {
		// A deadline is a failure. Being canceled, by an event or a shutdown, is not.
		log.FromContext(ctx).V(1).Info("Hook was interrupted", "cause", context.Cause(ctx).Error())
		o = Outcome{State: interrupted}
	}
	metrics.duration.Observe(time.Since(started).Seconds())
	metrics.outcomes[o.State].Inc()
	in.endSpan(span, o.State, o.Err)
	return result, o
}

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

// protect turns a panic in f into an error. As controller-runtime does, it tells the
// process's panic handlers, but not their logger: the error is logged once it is redacted.
func protect(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &panicError{fmt.Sprint(v), debug.Stack()}
			for _, handle := range utilruntime.PanicHandlers {
				handle(log.IntoContext(context.Background(), logr.Discard()), v)
			}
		}
	}()
	return f()
}
