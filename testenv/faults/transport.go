package faults

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// operatorTransport carries the API requests of one process.
type operatorTransport struct {
	process *process
	next    http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the underlying transport.
func (t operatorTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t operatorTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p, r := t.process, t.process.run
	req, parsed, err := wire.ReadRequest(req)
	if err != nil {
		return nil, err
	}
	if isWrite(parsed) && p.listed.Load() {
		// An informer that has just listed gets to open its watch, so that whether
		// this write is watched is not left to chance.
		r.activity.AwaitIdle(p.ctx)
		r.watches.AwaitOpen(p.ctx)
		p.listed.Store(false)
	}
	a, err := p.begin(parsed)
	if err != nil && r.ctx.Err() != nil {
		// The run is over. Saying that its objects are gone ends the retries with
		// which a careful operator would hold up the end of the sweep.
		gone := wire.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "faults: the run is over")
		gone.Details = &metav1.StatusDetails{Group: parsed.Group, Kind: parsed.Resource, Name: parsed.Name}
		return wire.Reply(req, gone)
	}
	if err != nil {
		return nil, err
	}
	defer a.end()
	if isWrite(parsed) {
		return t.write(a, req)
	}
	return t.read(a, req)
}

func (t operatorTransport) read(a *attempt, req *http.Request) (resp *http.Response, err error) {
	// A watch cache may still show the run before this one, so "any version"
	// is answered with the latest.
	if query := req.URL.Query(); query.Get("resourceVersion") == "0" && (a.Verb != "watch" || query.Has("sendInitialEvents")) {
		query.Del("resourceVersion")
		if a.Verb != "watch" {
			query.Del("resourceVersionMatch")
		}
		req.URL.RawQuery = query.Encode()
	}
	req, cancel := t.process.bind(req)
	switch {
	case a.Verb != "watch":
		defer cancel()
		resp, _, err = wire.Exchange(t.next, req)
	case a.ignored:
		resp, err = t.next.RoundTrip(req)
	default:
		resp, err = a.run.watches.Open(t.next, req, cancel)
	}
	if a.replied(resp, err); a.Verb == "list" {
		t.process.listed.Store(true)
	}
	return resp, err
}

func (t operatorTransport) write(a *attempt, req *http.Request) (*http.Response, error) {
	r := a.run
	if err := a.before(); err != nil {
		return a.refuse(req, err)
	}
	resync := func() {}
	switch a.fault {
	case Conflict:
		a.touch(wire.ObjectPath(req, a.Request, a.Name))
	case Lag:
		resync = r.watches.PrepareResync(r.ctx, a.Request)
	}
	// Once sent, a write is seen through even if its sender gives up or dies, so
	// that it cannot land after a check or in the next run.
	sentAt := r.ledger.latestRevision()
	resp, body, err := wire.Exchange(t.next, req.WithContext(r.ctx))
	if a.replied(resp, err) && !a.DryRun {
		obj := wire.Decode(body)
		a.accepted(acceptedWrite{a.Request, wire.ObjectPath(req, a.Request, obj.Name), resp.StatusCode, obj}, sentAt, resync)
	}
	if err := a.after(); err != nil {
		return nil, err
	}
	return resp, err
}

// accepted records a write, and returns once the operator's caches have it.
func (a *attempt) accepted(w acceptedWrite, sentAt uint64, resync func()) {
	r := a.run
	if a.Resource == "leases" {
		r.operator.noteLease(w.path)
	}
	if !a.ignored && !w.isQuestion() {
		r.steps.update(func(s *stepRecord) { s.accepted = append(s.accepted, a.entry.Text) })
	}
	if !r.stored(w, sentAt) {
		a.setResult(a.result + ", no change")
		return
	}
	if a.Name == "" && w.created() {
		a.setResult(a.result + " as " + w.obj.Name)
	}
	a.changed(write{Request: a.Request, created: w.created(), watched: r.watches.Cover(a.Request)})
	resync()
	if !a.ignored {
		r.watches.AwaitWrite(a.process.ctx, a.Request, w.obj)
	}
}

// touch makes the unrelated write of a Conflict.
func (a *attempt) touch(path string) {
	r := a.run
	sentAt := r.ledger.latestRevision()
	obj, err := r.server.Patch(r.ctx, path, `{"metadata":{"annotations":{"`+state.TouchedAnnotation+`":"true"}}}`)
	if err != nil {
		r.injector.fireAt(nil)
		r.trace.Note("the unrelated write failed: " + err.Error())
		return
	}
	r.stored(acceptedWrite{a.Request, path, http.StatusOK, obj}, sentAt)
	r.watches.AwaitWrite(a.process.ctx, a.Request, obj)
}

// bind returns req with a context that also ends with the process.
func (p *process) bind(req *http.Request) (*http.Request, context.CancelFunc) {
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(p.ctx, cancel)
	return req.WithContext(ctx), func() { stop(); cancel() }
}
