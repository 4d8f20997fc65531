package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"k8s.io/client-go/rest"
)

// maxExits is how often the operator may return an error in a run with a fault.
const maxExits = 5

var errCrashed = errors.New("faults: this operator has crashed")

// process is one call of the operator. It is dead once its context has ended.
type process struct {
	run  *run
	ctx  context.Context
	kill context.CancelFunc
	// finished: it returned nil of its own accord, and is not started again.
	finished bool
	// listed: it has listed something since its last write.
	listed bool
	// leases has the paths of the Leases that it wrote.
	leases []string
}

type processKey struct{}

func (p *process) dead() bool { return p.ctx.Err() != nil }

// needsStart reports whether the operator should be running and is not.
func (r *run) needsStart() bool {
	return r.process == nil || (r.process.dead() && !r.process.finished)
}

func (r *run) start(ctx context.Context) error {
	if err := r.bury(ctx); err != nil {
		return err
	}
	p := &process{run: r}
	p.ctx, p.kill = context.WithCancel(context.WithValue(r.ctx, processKey{}, p))
	cfg := r.server.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return operatorTransport{p, next} })
	r.locked(func() {
		r.process = p
		r.rewatch = nil
		r.note("the operator starts")
		r.stir(startUp)
	})
	r.operators.Go(func() { p.live(cfg) })
	return nil
}

func (p *process) live(cfg *rest.Config) {
	r := p.run
	err := errors.New("its goroutine was ended, as by t.FailNow")
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
		if p.dead() {
			return
		}
		p.kill()
		r.stir(0)
		if err == nil {
			p.finished = true
			r.owed, r.rewatch = 0, nil
			r.note("the operator finishes")
			return
		}
		r.note("the operator exits: %v", err)
		if r.exits++; r.hit == nil || r.exits > maxExits+r.denied {
			r.broken = fmt.Errorf("the operator exited: %w", err)
		}
	}()
	err = r.scenario.Operator(p.ctx, cfg)
}

// bury kills the process and waits for the writes that it had already sent.
// It then deletes its Leases, to spare the next leader the wait for them to
// run out.
func (r *run) bury(ctx context.Context) error {
	var leases []string
	err := r.poll(ctx, func() bool {
		if p := r.process; p != nil {
			p.kill()
			leases = p.leases
		}
		return r.inFlight == 0
	})
	for _, path := range leases {
		err = errors.Join(err, r.server.delete(ctx, path))
	}
	return err
}
