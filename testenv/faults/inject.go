package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// maxRepeats is how many writes of one verb on one resource a step may have.
const maxRepeats = 300

// denials is how often a webhook refuses a write: enough to outlast two rounds
// of three tries, after which a writer may take it that others did its work.
const denials = 6

var (
	errLostReply = errors.New("faults: connection reset before the reply came")
	errRefused   = errors.New("faults: refused by an injected fault")
)

// injection is the state of a run's fault.
type injection struct {
	// like counts the changes so far that are like the point's.
	like int
	// hit is the trace entry at which the fault fired.
	hit *entry
	// denied counts the writes that the webhook has refused.
	denied int
	// stayDown keeps a crashed operator down for the rest of the step.
	stayDown bool
}

// attempt is one request or Call of the operator's, from begin to end.
type attempt struct {
	apirequest.Request
	process *process
	run     *run
	entry   *entry
	ignored bool
	// like: it is the point's write, or differs from it only in N.
	like bool
	// fault is the one to inject now, if any.
	fault Fault
	// revision is the run's at the start.
	revision uint64
}

func isWrite(r apirequest.Request) bool {
	return r.Verb == verbCall || (r.Resource != "" && !slices.Contains([]string{"get", "list", "watch"}, r.Verb))
}

// begin refuses the request of a dead process, and otherwise counts it as in
// flight until end.
func (p *process) begin(req apirequest.Request) (*attempt, error) {
	r := p.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.dead() {
		return nil, errCrashed
	}
	r.inFlight++
	a := &attempt{Request: req, process: p, run: r, ignored: r.ignores(req.Resource), revision: r.revision}
	a.entry = &entry{text: describe(req), result: "no reply"}
	if a.ignored {
		return a, nil
	}
	r.stir(0)
	if req.Resource != "" || req.Verb == verbCall {
		r.trace = append(r.trace, a.entry)
	}
	if r.point.Fault == Lag && r.hit != nil && r.count("while lagging") == lagRequests {
		r.release()
	}
	if !isWrite(req) || req.DryRun {
		return a, nil
	}
	if kind := join(" ", req.Verb, join("/", req.Resource, req.Subresource)); r.count(kind) > maxRepeats {
		r.broken = fmt.Errorf("the operator never comes to rest: it sent %q over %d times", kind, maxRepeats)
	}
	at := r.plan.place(r.step().name, req)
	at.Fault, at.N = r.point.Fault, r.point.N
	a.like = at == r.point
	// Whether a write will be the Nth change is not known ahead, so a fault that
	// comes before it takes the first candidate.
	if a.like && (r.hit == nil || (at.Fault.isDenial() && r.denied < denials)) && r.like == at.N-1 {
		switch at.Fault {
		case DeniedNotFound, DeniedConflict:
			r.denied++
			a.fault, r.hit = at.Fault, cmp.Or(r.hit, a.entry)
		case CrashBefore, Outage, ServerError, Throttled, Conflict:
			a.fire()
		case Lag:
			a.fault = Lag
			r.hold(a.on)
		}
	}
	return a, nil
}

// on reports whether w watches the attempt's resource.
func (a *attempt) on(w *watch) bool {
	return w.Group == a.Group && w.Resource == a.Resource && (w.Namespace == "" || w.Namespace == a.Namespace)
}

// fire needs the lock.
func (a *attempt) fire() {
	r := a.run
	a.fault, r.hit = r.point.Fault, a.entry
	if a.fault == CrashBefore || a.fault == CrashAfter || a.fault == Outage {
		a.process.kill()
		r.stayDown = a.fault == Outage
		r.note("the operator crashes")
	}
}

// before returns an error if the write must not happen.
func (a *attempt) before() error {
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	switch a.fault {
	case CrashBefore, Outage:
		a.entry.result = "not sent"
		return errCrashed
	case ServerError, Throttled, DeniedNotFound, DeniedConflict:
		a.fail("refused")
		return errRefused
	}
	return nil
}

// changed records that the attempt had an effect. It needs the lock.
func (a *attempt) changed(w write) {
	r := a.run
	if a.ignored {
		return
	}
	r.step().writes = append(r.step().writes, w)
	if !a.like {
		return
	}
	r.like++
	switch f := r.point.Fault; {
	case r.hit != nil:
	case a.fault == Lag && w.watched, (f == CrashAfter || f == LostReply) && r.like == r.point.N:
		a.fire()
	}
}

// after returns an error if the operator must not learn of the outcome.
func (a *attempt) after() error {
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	switch {
	case a.process.dead():
		return errCrashed
	case a.fault == LostReply:
		a.fail(a.entry.result + ", reply lost")
		return errLostReply
	}
	return nil
}

// fail records a failure that the operator may retry. It needs the lock.
func (a *attempt) fail(result string) {
	a.entry.result = result
	if !a.ignored {
		a.run.expectRetry(a.entry.text)
	}
}

func (a *attempt) end() {
	r := a.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight--
	if a.fault == Lag && r.hit == nil {
		r.release()
	}
	if !a.ignored {
		r.stir(0)
	}
}
