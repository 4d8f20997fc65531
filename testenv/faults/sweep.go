package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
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
		err := errors.Join(s.runner.AwaitOperators(), s.runner.Servers.Stop())
		if err != nil {
			t.Errorf("faults: %v", err)
		}
	}()
	if err := s.record(t.Context()); err != nil {
		t.Fatalf("faults: %v\nrepeat it with:\n  %s", err, repeatCommand(t.Name()))
	}
	for _, at := range s.plan.unsteady {
		write := apirequest.Request{Verb: at.Verb, Resource: at.Resource, Subresource: at.Subresource, Namespace: at.Namespace, Name: at.Name}
		t.Logf("faults: not swept, since only one of two runs without faults made it: %s in step %q", trace.Describe(write), at.Step)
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
	scenario func(Cluster) Scenario
	opts     Options
	runner   *runner.Runner
	plan     plan
	skipped  int
	runTime  time.Duration // of the second run without faults
}

func newSweep(scenario func(Cluster) Scenario, opts Options) (*sweep, error) {
	if scenario == nil {
		return nil, errors.New("the scenario function is nil")
	}
	s := &sweep{scenario: scenario, opts: opts}
	s.runner = runner.New(runner.Options{
		Server: opts.Server, Setup: opts.Setup, ServeWebhooks: opts.ServeWebhooks,
		Ignore: opts.Ignore, Quiet: opts.Quiet, Patience: opts.Patience, Timeout: opts.Timeout,
	}, func(r *runner.Run) error {
		_, err := s.attach(r)
		return err
	})
	return s, opts.validate()
}

// record plays the scenario twice without faults, and makes the plan.
func (s *sweep) record(ctx context.Context) error {
	first := &recorder{requireRest: s.opts.RequireRest, patience: s.runner.Patience}
	second := new(*first)
	if _, err := s.play(ctx, Point{}, first); err != nil {
		return err
	}
	if slices.ContainsFunc(first.steps, func(s stepRecord) bool { return s.end != nil }) && s.opts.Parallel != 1 {
		// On another server, the second run shows the values that differ from server to server.
		release, err := s.runner.Reserve(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	second.earlier = first.steps
	t, err := s.play(ctx, Point{}, second)
	if err != nil {
		return err
	}
	s.runTime = time.Since(t.began)
	s.plan = newPlan(first.steps, second.steps, s.opts.Extra...)
	s.plan.expected, err = learnEnds(first.steps, second.steps)
	if err != nil {
		return t.report(err)
	}
	all := len(s.plan.points)
	if s.opts.Skip != nil {
		s.plan.points = slices.DeleteFunc(s.plan.points, s.opts.Skip)
	}
	s.skipped = all - len(s.plan.points)
	if len(s.plan.points) == 0 {
		return t.report(fmt.Errorf("there is no fault point to try (%d skipped); the operator must write through the rest.Config that it is given", s.skipped))
	}
	return nil
}

// each visits the points, several at a time. It does not use t.Parallel, whose
// limit is the number of CPUs, because a run mostly waits.
func (s *sweep) each(visit func(Point)) {
	var workers errgroup.Group
	workers.SetLimit(cmp.Or(s.opts.Parallel, s.runner.Servers.SizeFor(s.runTime*time.Duration(len(s.plan.points)))))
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
		t, err := s.play(ctx, at, allFaults()[at.Fault])
		if err != nil || t.fired() {
			return err
		}
		if n == tries {
			return t.report(fmt.Errorf("%w in %d runs, so nothing is proved; make the operator's writes repeatable, or leave the point out with Options.Skip", errNeverFired, tries))
		}
	}
}

// play runs the scenario once, on a server of its own.
func (s *sweep) play(ctx context.Context, at Point, p player) (*trial, error) {
	t := &trial{plan: &s.plan, point: at, player: p}
	return t, s.runner.Play(ctx, func(r *runner.Run) error {
		t.Run, t.began = r, time.Now()
		steps, err := s.attach(r)
		if err != nil {
			return err
		}
		return t.play(steps)
	})
}

// attach makes a new scenario, gives r its operator, and returns its steps.
func (s *sweep) attach(r *runner.Run) ([]Step, error) {
	cfg := r.Config()
	c, err := client.New(cfg, client.Options{Scheme: s.opts.Server.Scheme, Mapper: r.Server.Client().RESTMapper()})
	if err != nil {
		return nil, fmt.Errorf("build the test's client: %w", err)
	}
	scenario := s.scenario(Cluster{Client: c, Config: cfg, Server: r.Server.Server})
	r.Operator.Main = scenario.Operator
	if slices.ContainsFunc(scenario.Steps, func(s Step) bool { return s.Check == nil }) {
		r.KeepHistory(s.opts.mask)
	}
	return scenario.Steps, scenario.validate()
}
