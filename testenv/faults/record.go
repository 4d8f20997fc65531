package faults

import (
	"context"
	"slices"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// stepRecord is what a run without faults saw during one step.
type stepRecord struct {
	runner.Step
	// seen means that a watch of the operator's reported a change of the step's Do.
	seen bool
	// finalized means that Do only deleted, and a finalizer held an object that then went.
	finalized bool
	// recreates means that Do created an object that the step before deleted outright.
	recreates bool
	// restartable means that the operator had to come to rest, and was still running.
	restartable bool
	// end is the cluster after the step, and compared means that [SameEnd] holds for it.
	end      *state.Snapshot
	compared bool
}

// recorder plays a run without faults.
type recorder struct {
	undisturbed
	patience time.Duration
	// earlier has the steps of the run before this one, if there was one.
	earlier, steps []stepRecord
}

func (r *recorder) playStep(ctx context.Context, t *trial, step Step) (err error) {
	if err := t.do(ctx, step); err != nil {
		return err
	}
	if err := t.Settle(ctx, step.Check); err != nil {
		return err
	}
	i, patience := len(r.steps), r.patience
	if i < len(r.earlier) {
		// Each timer that led to a write in the earlier run was shorter than this.
		patience = min(patience, r.earlier[i].LastChange)
	}
	mustRest := step.has(ComesToRest)
	if mustRest {
		err := t.AwaitLastWrite(ctx, patience, t.failNoOpWrites, step.Check)
		if err == nil && i < len(r.earlier) && countChanges(t.Log.Current()) < countChanges(r.earlier[i].Step) {
			// The earlier step may have begun just before a poll, and this one just after.
			err = t.AwaitLastWrite(ctx, r.patience, t.failNoOpWrites, step.Check)
		}
		if err != nil {
			return err
		}
	}
	record := stepRecord{Step: t.Log.Current(), restartable: mustRest && !t.Operator.Finished(), compared: step.has(SameEnd)}
	if record.end, err = t.Snapshot(ctx); err != nil {
		return err
	}
	if i > 0 { // The first Do comes before any watch.
		record.seen = slices.ContainsFunc(record.Test, func(w runner.Write) bool { return slices.Contains(record.Reported, w.ID()) })
		record.recreates = recreates(r.steps[i-1].Test, record.Test)
	}
	record.finalized, err = finalized(ctx, t.Run, record.Test)
	r.steps = append(r.steps, record)
	return err
}

// countChanges counts the operator's writes that had an effect.
func countChanges(step runner.Step) (n int) {
	for _, w := range step.Operator {
		if w.Changed {
			n++
		}
	}
	return n
}

// recreates reports whether now creates objects that before deleted, and could
// have done so without the operator.
func recreates(before, now runner.Writes) (found bool) {
	for _, old := range before {
		if old.Verb == "delete" && slices.ContainsFunc(now, func(w runner.Write) bool { return w.Created && w.ID() == old.ID() }) {
			if !old.Gone() {
				return false
			}
			found = true
		}
	}
	return found
}

// finalized reports whether the writes are all deletions, some of their objects
// outlived them, and those are gone now.
func finalized(ctx context.Context, r *runner.Run, writes runner.Writes) (held bool, err error) {
	for _, w := range writes {
		if w.Verb != "delete" {
			return false, nil
		}
		if w.Gone() {
			continue
		}
		body, err := r.Server.GetJSON(ctx, w.Path)
		if err != nil || body != nil {
			return false, err
		}
		held = true
	}
	return held, nil
}
