package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/program"
)

// maxExits is how often the operator may return an error in a run with a fault.
const maxExits = 5

// process is one call of the operator. It is dead once its context has ended.
type process struct {
	run    *run
	ctx    context.Context
	kill   context.CancelFunc
	exited chan struct{}
	// listed: it has listed something since its last write.
	listed atomic.Bool
	// program is set if the operator is one.
	program atomic.Pointer[program.Program]
}

type processKey struct{}

func (p *process) dead() bool { return p.ctx.Err() != nil }

// takeOff counts something as in flight, unless the process is dead. The second
// look lets whoever kills it wait for what was in flight, and miss nothing.
func (p *process) takeOff() (landed func(), err error) {
	if p.dead() {
		return nil, errCrashed
	}
	if landed = p.run.activity.Begin(); p.dead() {
		landed()
		return nil, errCrashed
	}
	return landed, nil
}

// supervisor keeps the operator of a run going, as a kubelet would.
type supervisor struct {
	run *run

	mu      sync.Mutex
	current *process // nil before the first start
	// finished: it returned nil of its own accord, and is not started again.
	finished bool
	// heldDown keeps a crashed operator down for the rest of the step.
	heldDown bool
	exits    int // how often it returned an error
	// leases has the paths of the Leases that it wrote.
	leases sets.Set[string]
}

func (s *supervisor) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// ensureRunning starts the operator if it should be running and is not.
func (s *supervisor) ensureRunning(ctx context.Context) error {
	var down bool
	s.locked(func() { down = (s.current == nil || s.current.dead()) && !s.finished && !s.heldDown })
	if !down {
		return nil
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r := s.run
	p := &process{run: r, exited: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(context.WithValue(r.ctx, processKey{}, p))
	s.locked(func() { s.current = p })
	r.trace.Note("the operator starts")
	r.activity.ForgetWatches()
	r.activity.Observe(activity.StartUp)
	r.operators.Go(func() { s.live(p) })
	return nil
}

func (s *supervisor) live(p *process) {
	err := errors.New("its goroutine was ended, as by t.FailNow")
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
		s.exited(p, err)
		close(p.exited)
	}()
	cfg := s.run.server.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return operatorTransport{p, next} })
	err = s.run.scenario.Operator(p.ctx, cfg)
}

func (s *supervisor) exited(p *process, err error) {
	r := s.run
	landed, dead := p.takeOff()
	if dead != nil {
		return
	}
	defer landed()
	s.mu.Lock()
	defer s.mu.Unlock()
	p.kill()
	if s.finished = err == nil; s.finished {
		r.trace.Note("the operator finishes")
		r.activity.Reset()
		return
	}
	r.trace.Note("the operator exits: " + err.Error())
	r.activity.Observe(0)
	allowed := maxExits
	if r.point.Fault.isDenial() {
		allowed += denials
	}
	if s.exits++; r.injector.fired() == nil || s.exits > allowed {
		r.abort(fmt.Errorf("the operator exited: %w", err))
	}
}

func (s *supervisor) crash(p *process, holdDown bool) {
	s.locked(func() { s.heldDown = holdDown })
	p.kill()
}

// stop kills the operator and waits for the writes that it had already sent. It
// then deletes its Leases, to spare the next leader the wait for them to run out.
func (s *supervisor) stop(ctx context.Context) error {
	var p *process
	if s.locked(func() { p = s.current }); p == nil {
		return nil
	}
	p.kill()
	err := s.run.activity.AwaitReplies(ctx)
	if p.program.Load() != nil {
		// Its successor may need its ports and files.
		select {
		case <-p.exited:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	var leases sets.Set[string]
	s.locked(func() { leases, s.leases = s.leases, nil })
	for path := range leases {
		err = errors.Join(err, s.run.server.Delete(ctx, path))
	}
	return err
}

func (s *supervisor) noteLease(path string) {
	s.locked(func() { s.leases = s.leases.Union(sets.New(path)) })
}

func (s *supervisor) beginStep() { s.locked(func() { s.heldDown = false }) }

func (s *supervisor) isHeldDown() (held bool) {
	s.locked(func() { held = s.heldDown })
	return held
}

func (s *supervisor) hasFinished() (finished bool) {
	s.locked(func() { finished = s.finished })
	return finished
}

// program returns the latest, or nil if the operator is none.
func (s *supervisor) program() (prog *program.Program) {
	s.locked(func() {
		if s.current != nil {
			prog = s.current.program.Load()
		}
	})
	return prog
}

func (s *supervisor) busy() bool {
	prog := s.program()
	return prog != nil && prog.Busy()
}
