package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/watches"
)

// Run is an operator on one server, for a number of steps. Its fields do not
// change after the first step has begun, and each part guards its own state.
type Run struct {
	// Intercept stands between the operator and what it calls, except for ignored
	// resources. It calls send at most once, and the operator gets its error. The
	// default only calls send.
	Intercept func(req *Request, send func() error) error
	// Retries is how often the run waits for a request that failed to be sent again.
	// After that it is a poll, such as a create that is sent just in case.
	Retries int

	Server   *servers.Server
	Operator Supervisor
	Watches  *watches.Set
	Log      StepLog
	Trace    trace.Log

	runner   *Runner
	activity *activity.Monitor
	objects  inventory

	// ctx ends when the run is closed. The steps get playing, which abort ends earlier.
	ctx, playing context.Context
	cancel       context.CancelFunc
	abort        context.CancelCauseFunc
}

func newRun(ctx context.Context, rn *Runner, srv *servers.Server, quiet time.Duration) *Run {
	r := &Run{runner: rn, Server: srv, Retries: maxRetries, Intercept: func(_ *Request, send func() error) error { return send() }}
	r.Operator.run, r.objects.run, r.objects.history = r, r, state.NewHistory(rn.Mask)
	r.activity = activity.NewMonitor(quiet, r.Operator.busy)
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.playing, r.abort = context.WithCancelCause(r.ctx)
	r.Watches = &watches.Set{Server: srv, Activity: r.activity, Trace: &r.Trace, OnChange: r.noteEvent, Abort: r.abort}
	activeRuns.Store(r, nil)
	return r
}

// Step calls play with a context that ends after Options.Timeout, or when the
// operator has done something that fails the run.
func (r *Run) Step(name string, play func(context.Context) error) error {
	timeout := r.runner.Timeout
	ctx, cancel := context.WithTimeoutCause(r.playing, timeout, fmt.Errorf("not over within Options.Timeout (%v)", timeout))
	defer cancel()
	r.Trace.Note(fmt.Sprintf("step %q", name))
	r.Log.begin(name)
	r.objects.history.BeginStep()
	r.Operator.suspended.Store(false)
	err := play(ctx)
	if r.playing.Err() != nil {
		err = context.Cause(r.playing)
	} else if prog := r.Operator.program(); err != nil && ctx.Err() != nil && prog != nil && !prog.Connected() {
		err = fmt.Errorf("%s has made no request to the server in $KUBECONFIG: %w", prog.Path, err)
	}
	if err != nil {
		return fmt.Errorf("step %q: %w", name, err)
	}
	return nil
}

// Report adds to cause the lines of heading, the requests around mark or else the
// last ones, and a program's output, and hides Secrets' values. It returns nil if
// cause is nil.
func (r *Run) Report(cause error, heading string, mark *trace.Entry) error {
	if cause == nil {
		return nil
	}
	var output string
	if prog := r.Operator.program(); prog != nil && !strings.Contains(cause.Error(), prog.Output()) {
		output = prog.Output()
	}
	text := fmt.Sprintf("%v\n%srequests:%s%s", cause, heading, r.Trace.Around(mark), output)
	return report{r.Secrets().Redact(text), cause}
}

// Secrets returns the values that the run's Secrets have had.
func (r *Run) Secrets() state.Secrets { return r.objects.history.Secrets() }

type report struct {
	text  string
	cause error
}

func (r report) Error() string { return r.text }
func (r report) Unwrap() error { return r.cause }

// Abort ends the current step, and with it the run, with cause as its error.
func (r *Run) Abort(cause error) { r.abort(cause) }

func (r *Run) ignores(resource string) bool { return slices.Contains(r.runner.Ignore, resource) }

// close cuts the operator off, and returns once it can change nothing more.
func (r *Run) close() error {
	defer r.cancel()
	activeRuns.Delete(r)
	ctx, cancel := context.WithTimeout(r.ctx, r.runner.Timeout)
	defer cancel()
	return r.Operator.Stop(ctx)
}
