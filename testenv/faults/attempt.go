package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

const (
	// maxRepeats is how many writes of one verb on one resource a step may have.
	maxRepeats = 300
	// An operator may not come to rest during a Lag, so that also ends when one
	// request has failed lagFailures times, or after lagRequests of any kind.
	lagFailures = 3
	lagRequests = 100
)

// attempt is one request or outside call of the operator's, from begin to end.
type attempt struct {
	apirequest.Request
	process *process
	run     *run
	entry   *trace.Entry
	ignored bool
	// candidate: it is the point's write, or differs from it only in N.
	candidate bool
	// fault is the one that it meets, if any.
	fault  Fault
	result string
	landed func()
}

func isWrite(r apirequest.Request) bool {
	return r.Verb == verbCall || (r.Resource != "" && !slices.Contains([]string{"get", "list", "watch"}, r.Verb))
}

// begin refuses the request of a dead process, and otherwise counts it as in
// flight until end.
func (p *process) begin(req apirequest.Request) (*attempt, error) {
	r := p.run
	landed, err := p.takeOff()
	if err != nil {
		return nil, err
	}
	a := &attempt{Request: req, process: p, run: r, ignored: r.ignores(req.Resource), landed: landed}
	if a.entry = (&trace.Entry{Text: trace.Describe(req)}); a.ignored {
		return a, nil
	}
	r.activity.Observe(0)
	if req.Resource != "" || req.Verb == verbCall {
		a.entry = r.trace.Request(a.entry.Text)
	}
	if r.point.Fault == Lag && r.injector.fired() != nil && r.steps.count("while lagging") == lagRequests {
		r.watches.Release()
	}
	if !isWrite(req) || req.DryRun {
		return a, nil
	}
	if kind := trace.Join(" ", req.Verb, trace.Join("/", req.Resource, req.Subresource)); r.steps.count(kind) > maxRepeats {
		r.abort(fmt.Errorf("the operator never comes to rest: it sent %q over %d times", kind, maxRepeats))
	}
	at := r.plan.place(r.steps.current().name, req)
	at.Fault, at.N = r.point.Fault, r.point.N
	if a.candidate = at == r.point; a.candidate {
		a.meet(r.injector.before(a.entry))
	}
	if a.fault == Lag {
		r.watches.Hold(req)
	}
	return a, nil
}

func (a *attempt) meet(f Fault) {
	if f != "" {
		a.fault = f
	}
	if f == CrashBefore || f == CrashAfter || f == Outage {
		a.run.trace.Note("the operator crashes")
		a.run.operator.crash(a.process, f == Outage)
	}
}

// before returns an error if the write must not happen.
func (a *attempt) before() error {
	if a.fault == CrashBefore || a.fault == Outage {
		a.setResult("not sent")
		return errCrashed
	}
	if refusal(a.fault, a.Request) != nil {
		a.fail("refused")
		return errRefused
	}
	return nil
}

// refuse turns the error of before into a reply, if the fault is one.
func (a *attempt) refuse(req *http.Request, err error) (*http.Response, error) {
	status := refusal(a.fault, a.Request)
	if status == nil {
		return nil, err
	}
	a.setResult(wire.StatusLine(int(status.Code)))
	return wire.Reply(req, status)
}

// replied records the outcome of an HTTP request, and reports whether it succeeded.
func (a *attempt) replied(resp *http.Response, err error) bool {
	if err != nil {
		a.fail(err.Error())
		return false
	}
	code := resp.StatusCode
	a.setResult(strconv.Itoa(code))
	if code >= http.StatusBadRequest && (code != http.StatusNotFound || isWrite(a.Request)) {
		a.fail(wire.StatusLine(code))
	}
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && !a.ignored && a.Verb != "watch" {
		a.run.activity.Observe(time.Duration(seconds) * time.Second)
	}
	return code < http.StatusMultipleChoices
}

// changed records that the attempt had an effect.
func (a *attempt) changed(w write) {
	if a.ignored {
		return
	}
	a.run.steps.update(func(s *stepRecord) { s.writes, s.lastWrite = append(s.writes, w), time.Since(s.began) })
	if a.candidate {
		a.meet(a.run.injector.after(a.entry, a.fault == Lag && w.watched))
	}
}

// after returns an error if the operator must not learn of the outcome.
func (a *attempt) after() error {
	switch {
	case a.process.dead():
		return errCrashed
	case a.fault == LostReply:
		a.fail(a.result + ", reply lost")
		return errLostReply
	}
	return nil
}

func (a *attempt) setResult(result string) {
	a.result = result
	a.run.trace.SetResult(a.entry, result)
}

// fail records a failure, and allows for the back-off before the operator's retry.
func (a *attempt) fail(result string) {
	r := a.run
	if a.setResult(result); a.ignored {
		return
	}
	// This covers a work queue, which starts at 5 ms, and package app, at 50 ms.
	backOff := wait.Backoff{Duration: 30 * time.Millisecond, Factor: 2, Steps: 16, Cap: r.opts.Patience}
	failures := r.steps.count("failed " + a.entry.Text)
	for range failures {
		backOff.Step()
	}
	r.activity.Observe(backOff.Duration)
	if failures >= lagFailures && r.point.Fault == Lag {
		r.watches.Release()
	}
}

func (a *attempt) end() {
	defer a.landed()
	if a.fault == Lag && a.run.injector.fired() == nil {
		a.run.watches.Release()
	}
	if !a.ignored {
		a.run.activity.Observe(0)
	}
}
