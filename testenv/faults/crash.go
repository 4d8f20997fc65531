package faults

import (
	"context"
	"errors"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

func crash(t *trial, req *request) error {
	t.Trace.Note("the operator crashes")
	req.KillSender()
	return runner.ErrKilled
}

type crashBefore struct{ undisturbed }

func (crashBefore) fits(s site) bool { return s.write != nil }

func (crashBefore) describe() string {
	return "the operator crashed just before this request, and was restarted"
}

func (crashBefore) intercept(t *trial, req *request) error {
	return t.insteadOfWrite(req, func() error { return crash(t, req) })
}

type crashAfter struct{ undisturbed }

func (crashAfter) fits(s site) bool { return s.write != nil }

func (crashAfter) describe() string {
	return "the operator crashed just after this request took effect, and was restarted"
}

func (crashAfter) intercept(t *trial, req *request) error {
	return t.afterRequest(req, func() error { return crash(t, req) })
}

type outage struct{ undisturbed }

func (outage) fits(s site) bool { return s.write != nil && s.next.finalized }

func (outage) describe() string {
	return "the operator crashed just before this request, and was restarted after the next step's deletion"
}

func (outage) intercept(t *trial, req *request) error {
	return t.insteadOfWrite(req, func() error {
		t.Operator.Suspend()
		return crash(t, req)
	})
}

func (o outage) playStep(ctx context.Context, t *trial, step Step) error {
	err := o.undisturbed.playStep(ctx, t, step)
	t.unfinished = t.Operator.Suspended()
	return err
}

type restart struct{ undisturbed }

func (restart) fits(s site) bool { return s.isStep() && s.step.restartable }

func (restart) describe() string { return "the operator was restarted while it was at rest" }

func (r restart) playStep(ctx context.Context, t *trial, step Step) error {
	err := r.undisturbed.playStep(ctx, t, step)
	if err != nil || step.Name != t.point.Step || t.Operator.Finished() {
		return err
	}
	t.fire(t.Trace.Note("the operator is killed at rest"))
	if err := t.Operator.Stop(ctx); err != nil {
		return err
	}
	before := len(t.Log.Current().Operator)
	err = t.settle(ctx, step)
	if !step.has(IdleRestart) {
		return err
	}
	return errors.Join(t.judgeRestart(t.Log.Current().Operator[before:]), err)
}
