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
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reconcilekit/reconcilekit/testenv/internal/crds"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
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
		if err := errors.Join(s.awaitOperators(), s.servers.Stop()); err != nil {
			t.Errorf("faults: %v", err)
		}
	}()
	if err := s.record(t.Context()); err != nil {
		t.Fatalf("faults: %v\nrepeat it with:\n  %s", err, repeatCommand(t.Name()))
	}
	for _, at := range s.plan.unsteady {
		t.Logf("faults: not swept, since only one of two runs without faults made it: %s in step %q",
			trace.Join(" ", at.Verb, trace.Join("/", at.Resource, at.Subresource), trace.Join("/", at.Namespace, at.Name)), at.Step)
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
	servers   *servers.Pool
	operators sync.WaitGroup
	plan      plan
	skipped   int
	// first is what the first run without faults saw, and runTime what the second took.
	first   []stepRecord
	runTime time.Duration
}

func newSweep(scenario func(Cluster) Scenario, opts Options) (*sweep, error) {
	if scenario == nil {
		return nil, errors.New("the scenario function is nil")
	}
	opts, err := opts.withDefaults()
	return &sweep{scenario: scenario, opts: opts, servers: &servers.Pool{Options: opts.Server}}, err
}

// record plays the scenario twice without faults, and makes the plan.
func (s *sweep) record(ctx context.Context) error {
	first, err := s.play(ctx, Point{})
	if err != nil {
		return err
	}
	s.first = first.steps.all()
	if first.history != nil && s.opts.Parallel != 1 {
		// With its server taken, the second run gets another, and so shows the
		// values that differ from server to server.
		srv, err := s.servers.Take(ctx, s.setUp)
		if err != nil {
			return err
		}
		defer s.servers.Return(srv, true)
	}
	second, err := s.play(ctx, Point{})
	if err != nil {
		return err
	}
	s.runTime = time.Since(second.began)
	s.plan = newPlan(s.first, second.steps.all(), s.opts.Extra...)
	if s.plan.expected, err = learnEnds(s.first, second.steps.all()); err != nil {
		return second.report(err)
	}
	all := len(s.plan.points)
	if s.opts.Skip != nil {
		s.plan.points = slices.DeleteFunc(s.plan.points, s.opts.Skip)
	}
	s.skipped = all - len(s.plan.points)
	if len(s.plan.points) == 0 {
		return second.report(fmt.Errorf("there is no fault point to try (%d skipped); the operator must write through the rest.Config that it is given", s.skipped))
	}
	return nil
}

// each visits the points, several at a time. It does not use t.Parallel, whose
// limit is the number of CPUs, because a run mostly waits.
func (s *sweep) each(visit func(Point)) {
	var workers errgroup.Group
	workers.SetLimit(cmp.Or(s.opts.Parallel, s.servers.SizeFor(s.runTime*time.Duration(len(s.plan.points)))))
	for _, at := range s.plan.points {
		workers.Go(func() error {
			visit(at)
			return nil
		})
	}
	_ = workers.Wait()
}

// try returns the verdict on one point. Only a run in which the fault did not
// fire is repeated, never one that failed.
func (s *sweep) try(ctx context.Context, at Point) error {
	for n := 1; ; n++ {
		r, err := s.play(ctx, at)
		if err != nil || r.injector.fired() != nil {
			return err
		}
		if n == tries {
			return r.report(fmt.Errorf("%w in %d runs, so nothing is proved; make the operator's writes repeatable, or leave the point out with Options.Skip", errNeverFired, tries))
		}
	}
}

// play runs the scenario once, on a server of its own. The zero point has no fault.
func (s *sweep) play(ctx context.Context, at Point) (*run, error) {
	srv, err := s.servers.Take(ctx, s.setUp)
	if err != nil {
		return nil, err
	}
	reusable := false
	// Deferred, since a scenario may end this goroutine through t.FailNow.
	defer func() { s.servers.Return(srv, reusable) }()
	r, err := newRun(ctx, s, srv, at, s.opts.Quiet)
	if err != nil {
		reusable = true // No step was played.
		return nil, err
	}
	defer func() { reusable = r.close() == nil && r.ledger.removeAll(ctx, srv) == nil }()
	return r, r.play()
}

// setUp prepares a new server.
func (s *sweep) setUp(ctx context.Context, srv *servers.Server) error {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	if s.opts.ServeWebhooks != nil {
		if err := serveWebhooks(srv, s.opts.ServeWebhooks); err != nil {
			return fmt.Errorf("in Options.ServeWebhooks: %w", err)
		}
	}
	switch {
	case s.opts.Setup != nil:
		if err := s.opts.Setup(ctx, srv.Config()); err != nil {
			return fmt.Errorf("in Options.Setup: %w", err)
		}
	case s.opts.Server.CRDs != nil:
		return nil
	default:
		r, err := newRun(ctx, s, srv, Point{}, max(s.opts.Quiet, activity.StartUp))
		if err != nil {
			return err
		}
		if err := errors.Join(r.playAlone(), r.close()); err != nil {
			return err
		}
	}
	return crds.AwaitReady(ctx, srv.Config())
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
