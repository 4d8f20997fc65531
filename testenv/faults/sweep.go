package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

const (
	// tries is how often a point is played before its fault is said not to fire.
	tries = 5
	// controls is how many further runs without faults must pass before a failure counts.
	controls = 3
)

const differsByItself = "the scenario differs from run to run"

var errNeverFired = errors.New("the fault was planned but never fired")

type sweep struct {
	scenario func(Cluster) Scenario
	opts     Options
	runner   *runner.Runner
	plan     plan
	runTime  time.Duration // of the second run without faults
	// differed is the error of a run that went wrong with no fault, if one did.
	differed atomic.Pointer[error]
}

func newSweep(scenario func(Cluster) Scenario, opts Options) (*sweep, error) {
	if scenario == nil {
		return nil, errors.New("the scenario function is nil")
	}
	s := &sweep{scenario: scenario, opts: opts}
	s.runner = runner.New(runner.Options{
		Server: opts.Server, Setup: opts.Setup, ServeWebhooks: opts.ServeWebhooks,
		Ignore: opts.Ignore, Mask: opts.Mask, Quiet: opts.Quiet, Patience: opts.Patience, Timeout: opts.Timeout,
	}, func(r *runner.Run) error {
		_, err := s.attach(r)
		return err
	})
	return s, opts.validate()
}

func (s *sweep) close() error { return errors.Join(s.runner.AwaitOperators(), s.runner.Servers.Stop()) }

// record plays the scenario twice without faults, and makes the plan.
func (s *sweep) record(ctx context.Context) error {
	first := &recorder{patience: s.runner.Patience}
	if _, err := s.play(ctx, Point{}, first); err != nil {
		return s.confirm(ctx, Point{}, &recorder{patience: s.runner.Patience}, err)
	}
	if s.opts.Parallel != 1 {
		// On another server, the second run shows the values that differ from server to server.
		release, err := s.runner.Reserve(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	second := &recorder{patience: s.runner.Patience, earlier: first.steps}
	t, err := s.play(ctx, Point{}, second)
	if err != nil {
		return doubt("the first run without faults passed, but not the second", err)
	}
	s.runTime = time.Since(t.began)
	s.plan = newPlan(first.steps, second.steps)
	if s.plan.ends, err = learnEnds(first.steps, second.steps); err != nil {
		return t.report(err)
	}
	all := len(s.plan.points)
	if s.opts.Skip != nil {
		s.plan.points = slices.DeleteFunc(s.plan.points, s.opts.Skip)
	}
	s.plan.skipped = all - len(s.plan.points)
	if len(s.plan.points) == 0 {
		return fmt.Errorf("there is no fault point to try (%d skipped)", s.plan.skipped)
	}
	return nil
}

// each visits the points, and plays several at a time. It does not use t.Parallel,
// whose limit is the number of CPUs, because a run mostly waits. A failure is held
// back until all have been played and the scenario has proved steady.
func (s *sweep) each(ctx context.Context, visit visitor) Results {
	slots := make(chan struct{}, cmp.Or(s.opts.Parallel, s.runner.Servers.SizeFor(s.runTime*time.Duration(len(s.plan.points)))))
	var playing, visiting sync.WaitGroup
	playing.Add(len(s.plan.points))
	control := sync.OnceValue(func() error {
		playing.Wait()
		return s.control(ctx, cap(slots))
	})
	results := make(Results, len(s.plan.points))
	for i, at := range s.plan.points {
		slots <- struct{}{}
		played := sync.OnceFunc(func() {
			<-slots
			playing.Done()
		})
		visiting.Go(func() {
			defer played()
			visit(at, func() Result {
				r := s.try(ctx, at)
				played()
				if r.Verdict == Failed && control() != nil {
					r = resultOf(at, doubt("this point failed, but so did a run with no fault", control()))
				}
				results[i] = r
				return r
			})
		})
	}
	visiting.Wait()
	return slices.DeleteFunc(results, func(r Result) bool { return r.Verdict == "" })
}

// try returns the result of one point.
func (s *sweep) try(ctx context.Context, at Point) Result {
	for n := 1; ; n++ {
		t, err := s.play(ctx, at, allFaults()[at.Fault])
		switch {
		case t.fired():
			return resultOf(at, s.confirm(ctx, at, allFaults()[at.Fault], err), t.notes...)
		case runner.IsFinding(err):
			s.differed.Store(new(doubt(differsByItself, err)))
			return resultOf(at, doubt(differsByItself+"; this run differed before its fault", err))
		case err != nil:
			return resultOf(at, err)
		case n < tries:
		case at.Fault == FailedRead:
			return Result{Point: at, Verdict: NotReached, Notes: []string{fmt.Sprintf("the operator did not make this read in %d runs", tries)}}
		default:
			return resultOf(at, t.report(fmt.Errorf("%w in %d runs; make the operator's writes repeatable, or skip the point", errNeverFired, tries)))
		}
	}
}

// confirm returns the error of a run. If that is a finding, the run is played
// again, and must give one again.
func (s *sweep) confirm(ctx context.Context, at Point, p player, err error) error {
	if !runner.IsFinding(err) {
		return err
	}
	_, again := s.play(ctx, at, p)
	if !runner.IsFinding(again) {
		return doubt("a run failed, but not when it was played again, so the scenario or the operator depends on chance or on the clock", err)
	}
	return err
}

// control returns an error unless the scenario still ends as it did at first.
func (s *sweep) control(ctx context.Context, parallel int) error {
	if err := s.differed.Load(); err != nil {
		return *err
	}
	var runs errgroup.Group
	runs.SetLimit(parallel)
	for range controls {
		runs.Go(func() error {
			_, err := s.play(ctx, Point{}, undisturbed{})
			if runner.IsFinding(err) {
				return doubt(differsByItself, err)
			}
			return err
		})
	}
	return runs.Wait()
}

// play runs the scenario once, on a server of its own.
func (s *sweep) play(ctx context.Context, at Point, p player) (*trial, error) {
	t := &trial{plan: &s.plan, point: at, player: p, failNoOpWrites: s.opts.FailNoOpWrites}
	err := s.runner.Play(ctx, func(r *runner.Run) error {
		t.Run, t.began = r, time.Now()
		scenario, err := s.attach(r)
		if err != nil {
			return err
		}
		return t.play(scenario)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return t, err
}

// attach makes a new scenario, and gives r its operator.
func (s *sweep) attach(r *runner.Run) (Scenario, error) {
	cfg := r.Config()
	c, err := client.New(cfg, client.Options{Scheme: s.opts.Server.Scheme, Mapper: r.Server.Client().RESTMapper()})
	if err != nil {
		return Scenario{}, fmt.Errorf("build the test's client: %w", err)
	}
	scenario := s.scenario(Cluster{Client: c, Config: cfg, Server: r.Server.Server})
	r.Operator.Main = scenario.Operator
	return scenario, scenario.validate()
}
