package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/program"
)

// ErrExited ends a run whose operator has returned an error.
var ErrExited = errors.New("the operator exited")

// Supervisor keeps the operator of a run going, as a kubelet would. It starts the
// operator whenever the run waits for it and finds it down.
type Supervisor struct {
	// Main runs the operator until ctx ends. Set it before the first step, or after Stop.
	Main func(ctx context.Context, cfg *rest.Config) error

	run     *Run
	current atomic.Pointer[process] // nil before the first start
	// These two are set before the process is killed, and read after it is seen dead.
	finished, suspended atomic.Bool
	exits, tolerated    atomic.Int64
	failOnPanic         atomic.Bool
}

// TolerateExits lets the operator return an error n more times. Any further one
// fails the run.
func (s *Supervisor) TolerateExits(n int64) { s.tolerated.Add(n) }

// Suspend keeps the operator from being started until the next step.
func (s *Supervisor) Suspend() { s.suspended.Store(true) }

// Suspended reports whether Suspend was called in this step.
func (s *Supervisor) Suspended() bool { return s.suspended.Load() }

// Finished reports whether the operator has returned nil of its own accord. It
// is then not started again.
func (s *Supervisor) Finished() bool { return s.finished.Load() }

// Stop kills the operator, and returns once it can change nothing more.
func (s *Supervisor) Stop(ctx context.Context) error {
	if p := s.current.Load(); p != nil {
		return p.stop(ctx)
	}
	return nil
}

func (s *Supervisor) ensureRunning(ctx context.Context) error {
	if p := s.current.Load(); (p != nil && !p.dead()) || s.Finished() || s.Suspended() {
		return nil
	}
	if err := s.Stop(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r, p := s.run, newProcess(s.run)
	s.current.Store(p)
	r.Trace.Note("the operator starts")
	r.activity.Reset()
	r.activity.Observe(activity.StartUp)
	r.runner.operators.Go(func() { s.live(p) })
	return nil
}

func (s *Supervisor) live(p *process) {
	err := errors.New("its goroutine was ended, as by t.FailNow")
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
		s.exited(p, err)
		close(p.exited)
	}()
	p.labelGoroutine()
	err = s.Main(p.ctx, configThrough(s.run.Server, p.roundTrip))
}

func (s *Supervisor) exited(p *process, cause error) {
	end, err := p.begin()
	if err != nil {
		return // It was killed.
	}
	defer end()
	r := s.run
	s.finished.Store(cause == nil)
	p.kill()
	if cause == nil {
		r.Trace.Note("the operator finishes")
		r.activity.Reset()
		return
	}
	r.Trace.Note("the operator exits: " + cause.Error())
	r.activity.Observe(0)
	switch exits, tolerated := s.exits.Add(1), s.tolerated.Load(); {
	case tolerated == 0: // It may never have got going.
		r.abort(fmt.Errorf("%w: %w", ErrExited, cause))
	case exits > tolerated:
		r.abort(Finding(fmt.Errorf("%w: %w", ErrExited, cause)))
	}
}

// program returns the latest, or nil if the operator is no program.
func (s *Supervisor) program() *program.Program {
	if p := s.current.Load(); p != nil {
		return p.program.Load()
	}
	return nil
}

func (s *Supervisor) busy() bool {
	prog := s.program()
	return prog != nil && prog.Busy()
}
