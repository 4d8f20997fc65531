package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

const (
	// recheck is the silence between two calls of a failing check.
	recheck = 100 * time.Millisecond
	// maxWakeUps is how often the operator may write again after it had seemed at rest.
	maxWakeUps = 10
)

// Settle keeps the operator running until it is at rest and check, if there is
// one, passes. Watches that hold events back deliver them first. If the operator
// is suspended, check is left out.
func (r *Run) Settle(ctx context.Context, check func(context.Context) error) error {
	return r.settle(ctx, check, true)
}

// SettleOn is Settle with [state.Expected.Compare] as the check.
func (r *Run) SettleOn(ctx context.Context, want *state.Expected, finishedStepBefore bool) error {
	// A cluster that is as expected leaves the server's controllers nothing to
	// do, and to ask them would list every kind.
	return r.settle(ctx, func(ctx context.Context) error {
		got, err := r.Snapshot(ctx)
		if err != nil {
			return err
		}
		return want.Compare(*got, finishedStepBefore)
	}, false)
}

func (r *Run) settle(ctx context.Context, check func(context.Context) error, alwaysAskControllers bool) error {
	var failing error
	var silence time.Duration
	r.activity.Observe(0)
	for last := activity.Mark(-1); ; {
		mark, err := r.awaitRest(ctx, alwaysAskControllers || failing != nil)
		if err != nil && failing != nil {
			return fmt.Errorf("%w; the check last said: %w", err, failing)
		}
		if err != nil || r.Operator.Suspended() {
			return err
		}
		r.Watches.Release()
		if check != nil && !r.activity.WorkedSince(mark) {
			failing = check(ctx)
		}
		if mark != last {
			last, silence = mark, 0
		}
		switch {
		case r.activity.WorkedSince(mark):
		case failing == nil:
			return nil
		case silence >= r.runner.Patience:
			return fmt.Errorf("the check still fails after %v of silence from the operator: %w", r.runner.Patience, failing)
		default:
			silence += recheck
			r.activity.Extend(recheck)
		}
	}
}

// awaitRest waits for the operator, then the server's controllers, then the
// watches. Either of the last two may give the operator new work.
func (r *Run) awaitRest(ctx context.Context, askControllers bool) (activity.Mark, error) {
	mark, err := r.activity.AwaitRest(ctx, r.Operator.ensureRunning)
	if err != nil {
		return 0, err
	}
	if askControllers || r.Operator.Suspended() {
		if err := r.Server.Settle(ctx); err != nil {
			return 0, err
		}
	}
	if r.runner.Server.Controllers != testenv.NoControllers {
		if err := r.objects.readRevision(ctx); err != nil {
			return 0, err
		}
	}
	return mark, r.Watches.AwaitCurrent(ctx)
}

// AwaitLastWrite returns once the operator has written nothing for patience. If
// it wrote meanwhile, it also settles with check.
//
// The wait follows the wall clock, as the operator's timers do: in a process that other
// tests keep busy, so much silence would outlast the step. Its last stretch is
// silence, in which the operator can act on a timer that has fired.
func (r *Run) AwaitLastWrite(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	wakeUps, seen := 0, len(r.Log.Current().Operator)
	for since, last := time.Now(), patience <= 0; !last && !r.Operator.Finished(); {
		last = time.Since(since)+recheck >= patience
		r.activity.Extend(recheck)
		if _, err := r.activity.AwaitRest(ctx, r.Operator.ensureRunning); err != nil {
			return err
		}
		writes := r.Log.Current().Operator[seen:]
		if len(writes) > 0 {
			wakeUps++
			since, last, seen = time.Now(), false, seen+len(writes)
		}
		if wakeUps > maxWakeUps {
			return fmt.Errorf("the operator never comes to rest: after %d pauses it still writes: %s", maxWakeUps, writes)
		}
	}
	if wakeUps == 0 {
		return nil
	}
	return r.Settle(ctx, check)
}
