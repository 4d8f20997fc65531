package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// Rule is something that every step must meet, unless [Step.Waive] names it.
type Rule string

const (
	// SameEnd wants the cluster to end the step as it did without faults.
	SameEnd Rule = "same-end"
	// ComesToRest wants the operator to stop changing things. A step that waives
	// it gets no [Restart] and no [OldView], since those strike at rest.
	ComesToRest Rule = "comes-to-rest"
	// IdleRestart wants an operator that is restarted at rest to change nothing.
	IdleRestart Rule = "idle-restart"
	// NoReplacement wants no fault to have an object deleted and made again that
	// holds data or runs Pods.
	NoReplacement Rule = "no-replacement"
)

func allRules() []Rule { return []Rule{SameEnd, ComesToRest, IdleRestart, NoReplacement} }

func (s Step) has(rule Rule) bool { return !slices.Contains(s.Waive, rule) }

// settle waits until the step has achieved what it must.
func (t *trial) settle(ctx context.Context, step Step) error {
	finishedStepBefore := !t.unfinished
	t.unfinished = false
	want, known := t.plan.ends[step.Name]
	if !known || step.has(SameEnd) != (want.expected != nil) {
		return errors.New("the runs without faults had no such step; return the same steps each time")
	}
	wait := t.Settle
	if step.has(SameEnd) && step.Check == nil {
		wait = t.SettleOn
	}
	var got *state.Snapshot
	err := wait(ctx, func(ctx context.Context) (err error) {
		got, err = t.Snapshot(ctx)
		if err == nil && step.has(SameEnd) {
			err = want.expected.Compare(*got, finishedStepBefore)
		}
		if step.Check != nil {
			err = errors.Join(step.Check(ctx), err)
		}
		return err
	})
	if err != nil || got == nil || !step.has(NoReplacement) { // A suspended operator's step is not judged.
		return err
	}
	return t.judgeReplacements(state.Replaced(want.a, want.b, *got))
}

func (t *trial) judgeReplacements(replaced []state.ID) error {
	var errs []error
	for _, id := range replaced {
		text := fmt.Sprintf("%s was deleted and made again, which it is not without faults", id)
		if id.Precious() {
			errs = append(errs, runner.Finding(errors.New(text+"; it holds data or runs Pods")))
		} else {
			t.note(text)
		}
	}
	return errors.Join(errs...)
}

// judgeRestart takes the writes of an operator that was restarted at rest.
func (t *trial) judgeRestart(writes runner.Writes) error {
	var changes, noOps runner.Writes
	for _, w := range writes {
		switch {
		case !w.Stored():
		case w.Changed:
			changes = append(changes, w)
		default:
			noOps = append(noOps, w)
		}
	}
	if len(changes) > 0 {
		return runner.Finding(fmt.Errorf("the operator changes the cluster when it is restarted at rest: %s", changes))
	}
	if len(noOps) == 0 {
		return nil
	}
	text := fmt.Sprintf("after a restart at rest, the operator sends writes that change nothing: %s", noOps)
	if t.failNoOpWrites {
		return runner.Finding(errors.New(text))
	}
	t.note(text)
	return nil
}
