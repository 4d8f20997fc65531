package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// run is one playing of the scenario, with at most one fault.
type run struct {
	*sweep
	ctx      context.Context
	cancel   context.CancelFunc
	server   *server
	scenario Scenario
	point    Point
	quiet    time.Duration

	// mu guards what follows, and the run's processes and watches. It is never
	// held across I/O.
	mu      sync.Mutex
	steps   []stepRecord // the last is the current one
	process *process     // nil before the first start
	exits   int          // how often the operator returned an error
	broken  error        // ends the run at the next chance
	watches []*watch
	opening int // watches that await the server's reply
	activity
	injection
	made ledger
	// revision is the highest resourceVersion seen. A reply with none higher
	// shows that its write changed nothing.
	revision uint64
	trace    []*entry
}

func newRun(ctx context.Context, s *sweep, srv *server, at Point) (*run, error) {
	r := &run{sweep: s, server: srv, point: at, quiet: s.opts.Quiet}
	var err error
	if _, r.revision, err = srv.list(ctx, "/api/v1/namespaces", nil); err != nil {
		return nil, err
	}
	cfg := srv.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return userTransport{r, next} })
	c, err := client.New(cfg, client.Options{Scheme: s.opts.Scheme, Mapper: srv.mapper})
	if err != nil {
		return nil, fmt.Errorf("build the test's client: %w", err)
	}
	r.scenario = s.scenario(Cluster{Client: c, Config: cfg})
	if err := r.scenario.validate(); err != nil {
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r, nil
}

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *run) step() *stepRecord { return &r.steps[len(r.steps)-1] }

func (r *run) ignores(resource string) bool { return slices.Contains(r.opts.Ignore, resource) }

func (r *run) play() error {
	for _, step := range r.scenario.Steps {
		if err := r.playStep(step); err != nil {
			return r.report(fmt.Errorf("step %q: %w", step.Name, err))
		}
	}
	return nil
}

func (r *run) playStep(step Step) error {
	ctx, cancel := context.WithTimeoutCause(r.ctx, r.opts.Timeout,
		fmt.Errorf("not over within Options.Timeout (%v)", r.opts.Timeout))
	defer cancel()
	gapStarts := r.point.Fault == Gap && r.point.Step == step.Name
	r.locked(func() {
		r.steps = append(r.steps, stepRecord{name: step.Name})
		r.note("step %q", step.Name)
		r.made.beginStep()
		r.tally = nil
		r.stayDown = false
		if gapStarts {
			r.hold(func(*watch) bool { return true })
		}
	})
	if step.Do != nil {
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("its Do failed: %w", err)
		}
	}
	if gapStarts && r.plan.longGap.Has(step.Name) {
		return nil
	}
	if r.point.Fault == Gap {
		if err := r.endGap(ctx); err != nil {
			return err
		}
	}
	if err := r.settle(ctx, step.Check); err != nil {
		return err
	}
	if r.point == (Point{}) {
		return r.classifyStep(ctx)
	}
	return nil
}

// classifyStep records which faults the step's own writes make possible.
func (r *run) classifyStep(ctx context.Context) error {
	var held []string
	r.locked(func() {
		r.step().seen = len(r.steps) > 1 && r.made.seen() // The first Do comes before any watch.
		r.step().recreates = r.made.recreates()
		held = r.made.heldDeletions()
	})
	for _, path := range held {
		exists, err := r.server.exists(ctx, path)
		if err != nil || exists {
			return err
		}
	}
	r.locked(func() { r.step().finalized = len(held) > 0 })
	return nil
}

// close cuts the operator off, and returns once it can change nothing more.
func (r *run) close() error {
	defer r.cancel()
	ctx, cancel := context.WithTimeout(r.ctx, r.opts.Timeout)
	defer cancel()
	return r.bury(ctx)
}

// poll calls done, with the lock held, until it is true.
func (r *run) poll(ctx context.Context, done func() bool) error {
	for {
		var ok bool
		if r.locked(func() { ok = done() }); ok {
			return nil
		}
		if err := sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
