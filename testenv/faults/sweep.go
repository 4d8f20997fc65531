package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// tries is how often a point is played before its fault is said not to fire.
const tries = 5

var errNeverFired = errors.New("the fault was planned but never fired")

// Sweep plays a scenario without faults, and then once for each fault point, as
// a subtest of t. It starts and stops its own API servers.
//
// It calls scenario anew for every run, concurrently. State that the operator
// and the checks share, such as a fake external store, belongs in that
// function's variables.
func Sweep(t *testing.T, scenario func(Cluster) Scenario, opts Options) {
	t.Helper()
	s, err := newSweep(scenario, opts)
	if err != nil {
		t.Fatalf("faults: %v", err)
	}
	defer func() {
		if err := errors.Join(s.awaitOperators(), s.servers.stop()); err != nil {
			t.Errorf("faults: %v", err)
		}
	}()
	if err := s.record(t.Context()); err != nil {
		t.Fatalf("faults: %v", err)
	}
	for _, at := range s.plan.unsteady {
		t.Logf("faults: not swept, since only one of two runs without faults made it: %s in step %q",
			join(" ", at.Verb, join("/", at.Resource, at.Subresource), join("/", at.Namespace, at.Name)), at.Step)
	}

	var passed, failed, unfired atomic.Int64
	s.each(func(at Point) {
		t.Run(at.String(), func(t *testing.T) {
			err := s.try(t.Context(), at)
			switch {
			case err == nil:
				passed.Add(1)
				return
			case errors.Is(err, errNeverFired):
				unfired.Add(1)
			default:
				failed.Add(1)
			}
			t.Errorf("%v\nrepeat it with:\n  %s", err, repeatCommand(t.Name()))
		})
	})
	t.Logf("faults: %d points: %d passed, %d failed, %d never fired; %d more were skipped",
		len(s.plan.points), passed.Load(), failed.Load(), unfired.Load(), s.skipped)
}

type sweep struct {
	scenario  func(Cluster) Scenario
	opts      Options
	servers   *pool
	idle      idleness
	operators sync.WaitGroup
	plan      plan
	skipped   int
}

func newSweep(scenario func(Cluster) Scenario, opts Options) (*sweep, error) {
	if scenario == nil {
		return nil, errors.New("the scenario function is nil")
	}
	opts, err := opts.withDefaults()
	return &sweep{scenario: scenario, opts: opts, servers: &pool{}}, err
}

// record makes the plan.
func (s *sweep) record(ctx context.Context) error {
	var clean [2]*run
	for i := range clean {
		var err error
		if clean[i], err = s.play(ctx, Point{}); err != nil {
			return err
		}
	}
	s.plan = newPlan(clean[0].steps, clean[1].steps, s.opts.Extra...)
	all := len(s.plan.points)
	if s.opts.Skip != nil {
		s.plan.points = slices.DeleteFunc(s.plan.points, s.opts.Skip)
	}
	s.skipped = all - len(s.plan.points)
	if len(s.plan.points) == 0 {
		return fmt.Errorf("there is no fault point to try (%d skipped); the operator must write through the rest.Config that it is given", s.skipped)
	}
	return nil
}

// each visits the points, several at a time. It does not use t.Parallel, whose
// limit is the number of CPUs, because a run mostly waits.
func (s *sweep) each(visit func(Point)) {
	workers := cmp.Or(s.opts.Parallel, s.servers.sizeFor(len(s.plan.points)))
	var next atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= len(s.plan.points); i = int(next.Add(1)) {
				visit(s.plan.points[i-1])
			}
		})
	}
	wg.Wait()
}

// try returns the verdict on one point. Only a run in which the fault did not
// fire is repeated, never one that failed.
func (s *sweep) try(ctx context.Context, at Point) error {
	for n := 1; ; n++ {
		r, err := s.play(ctx, at)
		if err != nil || r.hit != nil {
			return err
		}
		if n == tries {
			return r.report(fmt.Errorf("%w in %d runs, so nothing is proved; make the operator's writes repeatable, or leave the point out with Options.Skip", errNeverFired, tries))
		}
	}
}

// play runs the scenario once, on a server of its own. The zero point has no fault.
func (s *sweep) play(ctx context.Context, at Point) (*run, error) {
	srv, err := s.servers.take(ctx, s.setUp)
	if err != nil {
		return nil, err
	}
	reusable := false
	// Deferred, since a scenario may end this goroutine through t.FailNow.
	defer func() { s.servers.give(srv, reusable) }()
	r, err := newRun(ctx, s, srv, at)
	if err != nil {
		return nil, err
	}
	defer func() { reusable = r.close() == nil && r.made.remove(ctx, srv) == nil }()
	return r, r.play()
}

// setUp prepares a new server.
func (s *sweep) setUp(ctx context.Context, srv *server) error {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	if s.opts.Setup != nil {
		if err := s.opts.Setup(ctx, srv.Config()); err != nil {
			return fmt.Errorf("in Options.Setup: %w", err)
		}
		return srv.awaitCRDs(ctx)
	}
	r, err := newRun(ctx, s, srv, Point{})
	if err != nil {
		return err
	}
	r.quiet = max(r.quiet, startUp)
	r.scenario.Steps = []Step{{Name: "default Setup", Check: func(context.Context) error { return nil }}}
	if err := errors.Join(r.play(), r.close()); err != nil {
		return err
	}
	return srv.awaitCRDs(ctx)
}

// awaitOperators waits for every call of the operator to return. Runs do not,
// since one that is cut off may spend long on retries while it shuts down.
func (s *sweep) awaitOperators() error {
	ctx, cancel := context.WithTimeout(context.Background(), s.opts.Timeout)
	defer cancel()
	go func() {
		s.operators.Wait()
		cancel()
	}()
	<-ctx.Done()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the operator is still running %v after its context ended; it must return then", s.opts.Timeout)
	}
	return nil
}
