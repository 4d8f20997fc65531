package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

// maxExits is how often the operator may return an error once a fault has fired.
const maxExits = 5

// trial is one run of the scenario, with at most one fault.
type trial struct {
	*runner.Run
	plan   *plan
	point  Point
	player player
	began  time.Time

	// changes counts the writes with an effect that differ from the point only in N.
	changes atomic.Int64
	hit     atomic.Pointer[trace.Entry] // where the fault fired
	// unfinished means that the fault kept the operator from finishing the last step.
	unfinished bool
}

// request is one of the operator's, and how it relates to the point.
type request struct {
	*runner.Request
	send func() error
	// candidate means that it is the point's write, if it turns out to have an effect.
	candidate bool
	// confirmed means that it was sent, and was the point's write.
	confirmed bool
}

func (t *trial) play(steps []Step) error {
	t.Intercept = t.intercept
	for _, step := range steps {
		err := t.Step(step.Name, func(ctx context.Context) error { return t.player.playStep(ctx, t, step) })
		if err != nil {
			return t.report(err)
		}
	}
	return nil
}

func (t *trial) intercept(inner *runner.Request, send func() error) error {
	at := t.plan.place(t.Log.Current().Name, inner.Request)
	at.Fault, at.N = t.point.Fault, t.point.N
	alike, n := inner.MayChange() && at == t.point, int64(t.point.N)
	req := &request{Request: inner, candidate: alike && t.changes.Load() == n-1}
	req.send = func() error {
		err := send()
		if alike && req.Changed {
			req.confirmed = t.changes.Add(1) == n
		}
		return err
	}
	return t.player.intercept(t, req)
}

// insteadOfWrite calls strike for the first candidate, and sends all other requests.
func (t *trial) insteadOfWrite(req *request, strike func() error) error {
	if !req.candidate {
		return req.send()
	}
	first := t.fire(req.Entry)
	if !first {
		return req.send()
	}
	return strike()
}

// afterWrite sends a request, and calls strike if it was the point's write.
func (t *trial) afterWrite(req *request, strike func() error) error {
	err := req.send()
	if !req.confirmed {
		return err
	}
	t.fire(req.Entry)
	return strike()
}

// fire records where the fault struck, unless it has struck before.
func (t *trial) fire(at *trace.Entry) (first bool) {
	first = t.hit.CompareAndSwap(nil, at)
	if first {
		t.Operator.TolerateExits(maxExits)
	}
	return first
}

func (t *trial) fired() bool { return t.hit.Load() != nil }

// settle waits until the step has achieved what it must.
func (t *trial) settle(ctx context.Context, step Step) error {
	finishedStepBefore := !t.unfinished
	t.unfinished = false
	if step.Check != nil {
		return t.Settle(ctx, step.Check)
	}
	want := t.plan.expected[step.Name]
	if want == nil {
		return errors.New("the runs without faults had no such step without a Check; return the same steps each time")
	}
	return t.SettleOn(ctx, want, finishedStepBefore)
}

// report adds to cause what is needed to understand it.
func (t *trial) report(cause error) error {
	f, hasFault := t.player.(fault)
	hit := t.hit.Load()
	if !hasFault {
		return t.Report(cause, "fault:   none; the scenario must pass without faults first\n", nil)
	}
	if hit == nil {
		return t.Report(cause, fmt.Sprintf("fault:   %s, which did not fire\n", t.point), nil)
	}
	heading := fmt.Sprintf("fault:   %s in step %q: %s\n", t.point.Fault, t.point.Step, f.describe())
	if !hit.IsNote {
		heading += "request: " + hit.Text + "\n"
	}
	return t.Report(cause, heading, hit)
}
