package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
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

// SettleOn is Settle for a check that compares the cluster with that of another
// run. A cluster that is as expected leaves the server's controllers nothing to
// do, so they are asked only once the check has failed: to ask them lists every kind.
func (r *Run) SettleOn(ctx context.Context, check func(context.Context) error) error {
	return r.settle(ctx, check, false)
}

func (r *Run) settle(ctx context.Context, check func(context.Context) error, alwaysAskControllers bool) error {
	var failing error
	var silence time.Duration
	r.activity.Observe(0)
	for last := activity.Mark(-1); ; {
		mark, err := r.awaitRest(ctx, alwaysAskControllers || failing != nil)
		if err != nil && failing != nil {
			return Finding(fmt.Errorf("%w; the check last said: %w", err, failing))
		}
		if err != nil || r.Operator.Suspended() {
			return err
		}
		r.Watches.Release()
		if r.activity.WorkedSince(mark) {
			continue
		}
		if check != nil {
			result := check(ctx)
			if ctx.Err() != nil {
				continue // A check that was cut short has found no difference.
			}
			failing = result
		}
		if mark != last {
			last, silence = mark, 0
		}
		switch {
		case r.activity.WorkedSince(mark):
		case failing == nil:
			return nil
		case silence >= r.runner.Patience:
			return Finding(fmt.Errorf("the check still fails after %v of silence from the operator (raise Patience if it retries later than that): %w", r.runner.Patience, failing))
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

// AwaitLastWrite returns once the operator has changed nothing for patience. If
// it did meanwhile, it also settles with check. With noOps, any write counts.
//
// The wait follows the wall clock, as the operator's timers do: in a process that other
// tests keep busy, so much silence would outlast the step. Its last stretch is
// silence, in which the operator can act on a timer that has fired.
func (r *Run) AwaitLastWrite(ctx context.Context, patience time.Duration, noOps bool, check func(context.Context) error) error {
	wakeUps, seen := 0, len(r.Log.Current().Operator)
	for since, last := time.Now(), patience <= 0; !last && !r.Operator.Finished(); {
		last = time.Since(since)+recheck >= patience
		r.activity.Extend(recheck)
		if _, err := r.activity.AwaitRest(ctx, r.Operator.ensureRunning); err != nil {
			return err
		}
		all := r.Log.Current().Operator
		writes := slices.DeleteFunc(slices.Clone(all[seen:]), func(w Write) bool { return !w.Changed && !noOps })
		if len(writes) > 0 {
			wakeUps++
			since, last, seen = time.Now(), false, len(all)
		}
		if wakeUps > maxWakeUps {
			return Finding(fmt.Errorf("the operator never comes to rest: after %d pauses it still writes: %s", maxWakeUps, writes))
		}
	}
	if wakeUps == 0 {
		return nil
	}
	return r.Settle(ctx, check)
}
