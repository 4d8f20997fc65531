package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
)

const (
	// recheck is the silence between two calls of a failing check.
	recheck = 100 * time.Millisecond
	// maxWakeUps is how often an operator that must come to rest may write again
	// after it had seemed to be there.
	maxWakeUps = 10
)

// settle keeps the operator running until it is at rest and check, if there is
// one, passes.
func (r *run) settle(ctx context.Context, check func(context.Context) error) error {
	var failing error
	var silence time.Duration
	r.activity.Observe(0)
	for last := activity.Mark(-1); ; {
		// Asking the controllers lists every kind, which is a large part of a run's
		// cost. A cluster that is as it was without faults leaves them nothing to do.
		compared := r.plan.expected[r.steps.current().name] != nil
		mark, err := r.awaitRest(ctx, !compared || failing != nil)
		if err != nil && failing != nil {
			return fmt.Errorf("%w; the check last said: %w", err, failing)
		}
		if err != nil || r.operator.isHeldDown() {
			return err
		}
		if r.watches.Release(); r.activity.WorkedSince(mark) {
			continue
		}
		if check != nil {
			failing = check(ctx)
		}
		if mark != last {
			last, silence = mark, 0
		}
		switch {
		case r.activity.WorkedSince(mark):
		case failing == nil:
			return nil
		case silence >= r.opts.Patience:
			return fmt.Errorf("the check still fails after %v of silence from the operator: %w", r.opts.Patience, failing)
		default:
			silence += recheck
			r.activity.Extend(recheck)
		}
	}
}

// awaitRest waits for the operator, then the server's controllers, then the
// watches. Either of the last two may give the operator new work.
func (r *run) awaitRest(ctx context.Context, askControllers bool) (activity.Mark, error) {
	mark, err := r.activity.AwaitRest(ctx, r.operator.ensureRunning)
	if err != nil {
		return 0, err
	}
	if askControllers || r.operator.isHeldDown() {
		if err := r.server.Settle(ctx); err != nil {
			return 0, err
		}
	}
	if r.opts.Server.Controllers != 0 {
		if err := r.refreshRevision(ctx); err != nil {
			return 0, err
		}
	}
	return mark, r.watches.AwaitCurrent(ctx)
}

// awaitLastWrite returns once the operator has written nothing for patience.
func (r *run) awaitLastWrite(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	wakeUps, seen := 0, r.steps.current()
	for silence := time.Duration(0); silence < patience && !r.operator.hasFinished(); silence += recheck {
		r.activity.Extend(recheck)
		if _, err := r.activity.AwaitRest(ctx, r.operator.ensureRunning); err != nil {
			return err
		}
		now := r.steps.current()
		if len(now.accepted) == len(seen.accepted) && len(now.writes) == len(seen.writes) {
			continue
		}
		if wakeUps++; wakeUps > maxWakeUps {
			return fmt.Errorf("the operator never comes to rest: after %d pauses it still writes%s", maxWakeUps, listed(now.accepted[len(seen.accepted):]))
		}
		silence, seen = -recheck, now
	}
	if wakeUps == 0 {
		return nil
	}
	return r.settle(ctx, check)
}

// restart is the fault [Restart].
func (r *run) restart(ctx context.Context, check func(context.Context) error) error {
	if r.operator.hasFinished() {
		return nil
	}
	r.injector.fireAt(r.trace.Note("the operator is killed at rest"))
	if err := r.operator.stop(ctx); err != nil {
		return err
	}
	before := len(r.steps.current().accepted)
	if err := r.settle(ctx, nil); err != nil {
		return err
	}
	if writes := r.steps.current().accepted[before:]; len(writes) > 0 {
		return fmt.Errorf("the operator writes when it is restarted at rest%s", listed(writes))
	}
	return r.settle(ctx, check)
}

// listed returns the distinct requests after a colon, or nothing if there are none.
func listed(requests []string) string {
	if len(requests) == 0 {
		return ""
	}
	return ": " + strings.Join(slices.Compact(slices.Sorted(slices.Values(requests))), ", ")
}
