package faults

import (
	"context"
	"fmt"
	"slices"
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
	always invariant
	notes  []string

	failNoOpWrites bool

	// changes counts the writes with an effect, or the reads with news, that differ from the point only in N.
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
	// confirmed means that it was sent, and was the point's request.
	confirmed bool
}

func (t *trial) play(scenario Scenario) error {
	t.Intercept, t.always.run, t.always.holds = t.intercept, t.Run, scenario.Always
	for _, step := range scenario.Steps {
		err := t.Step(step.Name, func(ctx context.Context) error {
			err := t.player.playStep(ctx, t, step)
			t.always.check(ctx, "at the end of the step")
			return err
		})
		if err != nil {
			return t.report(err)
		}
	}
	return nil
}

func (t *trial) intercept(inner *runner.Request, send func() error) error {
	at := t.plan.place(t.Log.Current().Name, inner.Request)
	at.Fault, at.N = t.point.Fault, t.point.N
	alike, n := !inner.DryRun && at == t.point, int64(t.point.N)
	req := &request{Request: inner, candidate: alike && t.changes.Load() == n-1}
	req.send = func() error {
		err := t.always.send(inner, send)
		if alike && (req.Changed || req.News) {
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

// afterRequest sends a request, and calls strike if it was the point's.
func (t *trial) afterRequest(req *request, strike func() error) error {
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

// do makes the step's change.
func (t *trial) do(ctx context.Context, step Step) error {
	if step.Do == nil {
		return nil
	}
	if err := step.Do(ctx); err != nil {
		return fmt.Errorf("its Do failed: %w", err)
	}
	t.always.check(ctx, "after the step's Do")
	return nil
}

// note keeps a remark for the result. Only the goroutine that plays the steps calls it.
func (t *trial) note(text string) {
	if !slices.Contains(t.notes, text) {
		t.notes = append(t.notes, text)
	}
}

// report adds to cause what is needed to understand it.
func (t *trial) report(cause error) error {
	f, hasFault := t.player.(fault)
	hit := t.hit.Load()
	if !hasFault {
		return t.Report(cause, "fault:   none\n", nil)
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
