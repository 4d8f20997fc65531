package faults

import (
	"context"
	"fmt"
	"sync"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// invariant holds a run to its [Scenario.Always].
type invariant struct {
	run   *runner.Run
	holds func(context.Context) error // nil if the scenario has none
	mu    sync.Mutex
}

// send sends a request of the operator's, and checks the state that it leaves. No
// other write to the API server is sent meanwhile, so none can undo it unseen.
func (v *invariant) send(req *runner.Request, send func() error) error {
	if v.holds == nil || !req.MayChange() {
		return send()
	}
	var err error
	if req.Verb == runner.VerbCall { // It may take long, or make writes of its own.
		err = send()
		send = func() error { return err }
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	err = send()
	if req.Changed {
		v.checkLocked(req.Context(), "after "+req.Entry.Text)
	}
	return err
}

// check ends the run if the invariant does not hold at the moment named when.
func (v *invariant) check(ctx context.Context, when string) {
	if v.holds == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.checkLocked(ctx, when)
}

func (v *invariant) checkLocked(ctx context.Context, when string) {
	if err := v.holds(ctx); err != nil && ctx.Err() == nil {
		v.run.Abort(runner.Finding(fmt.Errorf("what must always hold does not %s: %w", when, err)))
	}
}
