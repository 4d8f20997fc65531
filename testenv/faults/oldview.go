package faults

import (
	"context"
	"slices"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

type oldView struct {
	revision uint64 // of the view, once the run has got there
}

func (*oldView) fits(s site) bool {
	return s.isStep() && s.step.restartable && len(s.step.Reported) > 0
}

func (*oldView) describe() string {
	return "the operator was restarted at rest, and its caches showed the cluster as it was before this step for a while"
}

func (*oldView) intercept(t *trial, req *request) error {
	err := req.send()
	if t.fired() {
		endStalenessAtLimit(t, req)
	}
	return err
}

func (v *oldView) playStep(ctx context.Context, t *trial, step Step) (err error) {
	here := step.Name == t.point.Step
	if here && v.revision == 0 {
		if v.revision, err = t.Server.Revision(ctx); err != nil {
			return err
		}
	}
	if err := (undisturbed{}).playStep(ctx, t, step); err != nil {
		return err
	}
	if t.plan.after(step.Name).Name == t.point.Step {
		// A view in which an object is being deleted can do more harm than one in
		// which it is gone: the operator cleans up again, after its successor has come.
		writes := t.Log.Current().Test
		if i := slices.IndexFunc(writes, func(w runner.Write) bool { return w.Verb == "delete" && !w.Gone() }); i >= 0 {
			v.revision = writes[i].Object.Revision()
		}
	}
	if !here || t.Operator.Finished() {
		return nil
	}
	t.fire(t.Trace.Note("the operator is killed at rest, and will list from a server that is behind"))
	if err := t.Operator.Stop(ctx); err != nil {
		return err
	}
	t.Watches.Rewind(v.revision)
	return t.settle(ctx, step)
}
