package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/watches"
)

// run is one playing of the scenario, with at most one fault. Its fields do not
// change once it plays: each part guards its own state.
type run struct {
	*sweep
	server   *servers.Server
	scenario Scenario
	point    Point
	began    time.Time

	// ctx lasts until the operator is cut off. Abort ends playing, which derives
	// from it, and with that the steps.
	ctx, playing context.Context
	cancel       context.CancelFunc
	abort        context.CancelCauseFunc

	operator supervisor
	injector injector
	activity *activity.Monitor
	watches  *watches.Set
	ledger   ledger
	history  *state.History // nil if every step has a Check
	steps    stepLog
	trace    trace.Log
}

func newRun(ctx context.Context, s *sweep, srv *servers.Server, at Point, quiet time.Duration) (*run, error) {
	r := &run{sweep: s, server: srv, point: at, began: time.Now(), injector: injector{point: at}}
	r.operator.run = r
	r.activity = activity.NewMonitor(quiet, r.operator.busy)
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.playing, r.abort = context.WithCancelCause(r.ctx)
	r.watches = &watches.Set{Server: srv, Activity: r.activity, Trace: &r.trace, OnChange: r.ledger.noteEvent, Abort: r.abort}
	if err := r.prepare(); err != nil {
		r.cancel()
		return nil, err
	}
	activeRuns.Store(r, nil)
	return r, nil
}

func (r *run) prepare() error {
	if err := r.refreshRevision(r.ctx); err != nil {
		return err
	}
	cfg := r.server.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return testTransport{r, next} })
	c, err := client.New(cfg, client.Options{Scheme: r.opts.Server.Scheme, Mapper: r.server.Client().RESTMapper()})
	if err != nil {
		return fmt.Errorf("build the test's client: %w", err)
	}
	r.scenario = r.sweep.scenario(Cluster{Client: c, Config: cfg, Server: r.server.Server})
	if slices.ContainsFunc(r.scenario.Steps, func(s Step) bool { return s.Check == nil }) {
		r.history = state.NewHistory(r.opts.Mask)
	}
	return r.scenario.validate()
}

func (r *run) refreshRevision(ctx context.Context) error {
	revision, err := r.server.Revision(ctx)
	r.ledger.noteRevision(revision)
	return err
}

func (r *run) ignores(resource string) bool { return slices.Contains(r.opts.Ignore, resource) }

// close cuts the operator off, and returns once it can change nothing more.
func (r *run) close() error {
	defer r.cancel()
	activeRuns.Delete(r)
	ctx, cancel := context.WithTimeout(r.ctx, r.opts.Timeout)
	defer cancel()
	return r.operator.stop(ctx)
}

func (r *run) play() error {
	finished := true
	for _, step := range r.scenario.Steps {
		err := r.inStep(step.Name, func(ctx context.Context) (err error) {
			finished, err = r.playStep(ctx, step, finished)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// playAlone runs the operator until it is at rest, without the scenario's steps.
func (r *run) playAlone() error {
	return r.inStep("default Setup", func(ctx context.Context) error { return r.settle(ctx, nil) })
}

func (r *run) inStep(name string, play func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(r.playing, r.opts.Timeout,
		fmt.Errorf("not over within Options.Timeout (%v)", r.opts.Timeout))
	defer cancel()
	r.trace.Note(fmt.Sprintf("step %q", name))
	r.steps.begin(name)
	r.ledger.beginStep()
	r.operator.beginStep()
	if r.history != nil {
		r.history.BeginStep()
	}
	err := play(ctx)
	if r.playing.Err() != nil {
		err = context.Cause(r.playing)
	}
	if err != nil {
		return r.report(fmt.Errorf("step %q: %w", name, err))
	}
	return nil
}

// playStep reports whether the operator got to finish the step, which an
// [Outage] or a [Gap] may keep it from.
func (r *run) playStep(ctx context.Context, step Step, finishedLast bool) (finished bool, err error) {
	here := r.point.Step == step.Name
	if here && r.point.Fault == Gap {
		r.watches.HoldAll()
	}
	if step.Do != nil {
		if err := step.Do(ctx); err != nil {
			return false, fmt.Errorf("its Do failed: %w", err)
		}
	}
	if r.point == (Point{}) {
		return true, r.recordStep(ctx, step)
	}
	if r.point.Fault == Gap {
		if here && r.plan.longGap.Has(step.Name) {
			return false, nil
		}
		expired, err := r.watches.Expire(ctx)
		if err != nil {
			return false, err
		}
		if expired != nil {
			r.injector.fireAt(expired)
		}
	}
	check := step.Check
	if check == nil {
		check = func(ctx context.Context) error { return r.compare(ctx, r.plan.expected[step.Name], finishedLast) }
	}
	if err := r.settle(ctx, check); err != nil {
		return false, err
	}
	if here && r.point.Fault == Restart {
		return true, r.restart(ctx, check)
	}
	return !r.operator.isHeldDown(), nil
}

// recordStep finishes a step of a run without faults, and notes what the plan needs.
func (r *run) recordStep(ctx context.Context, step Step) (err error) {
	if err := r.settle(ctx, step.Check); err != nil {
		return err
	}
	i, patience := len(r.steps.all())-1, r.opts.Patience
	if i < len(r.first) {
		// No timer behind a write of the first run was longer than this, however
		// busy the machine was.
		patience = min(patience, r.first[i].lastWrite)
	}
	mustRest := step.Check == nil || r.opts.RequireRest
	if mustRest {
		if err := r.awaitLastWrite(ctx, patience, step.Check); err != nil {
			return err
		}
	}
	var end *state.Snapshot
	if step.Check == nil {
		if end, err = r.snapshot(ctx); err != nil {
			return err
		}
	}
	held := r.ledger.heldDeletions()
	finalized := len(held) > 0
	for _, path := range held {
		body, err := r.server.GetJSON(ctx, path)
		if err != nil {
			return err
		}
		finalized = finalized && body == nil
	}
	seen := i > 0 && r.ledger.seen() // The first Do comes before any watch.
	recreates, restartable := r.ledger.recreates(), mustRest && !r.operator.hasFinished()
	r.steps.update(func(s *stepRecord) {
		s.seen, s.recreates, s.finalized, s.restartable, s.end = seen, recreates, finalized, restartable, end
	})
	return nil
}
