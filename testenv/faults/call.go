package faults

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

var errNoSweep = errors.New("faults: Transport or Call needs the context that Scenario.Operator was given")

// activeRuns has each *run in progress as a key. A call that has lost its context
// has no other way to tell a sweep from production.
var activeRuns sync.Map

// processOf returns the operator that the first such context belongs to, or nil
// outside a sweep. If none does while a sweep runs, it ends that sweep's runs:
// an operator would only retry the error, and the sweep might prove nothing.
func processOf(contexts ...context.Context) (_ *process, err error) {
	for _, ctx := range contexts {
		if p, ok := ctx.Value(processKey{}).(*process); ok {
			return p, nil
		}
	}
	for r := range activeRuns.Range {
		err = errNoSweep
		r.(*run).abort(err)
	}
	return nil, err
}

// Call makes do, a change to something outside the API server, a fault point
// like a write: the operator can crash on either side of it, it can fail, and its
// reply can be lost. A crashed operator's do is not run. Wrap each method of a
// fake external store that changes it. While no sweep runs, Call only calls do.
//
// The context must be, or derive from, the one that [Scenario.Operator] was
// given, since it tells a crashed operator from its successor; any other fails
// every sweep that is running in the process. The one that a manager passes to
// Reconcile derives from it only if the manager comes from [Manager], or its
// BaseContext says so.
func Call(ctx context.Context, name string, do func() error) error {
	p, err := processOf(ctx)
	if err != nil {
		return err
	}
	if p == nil {
		return do()
	}
	a, err := p.begin(apirequest.Request{Verb: verbCall, Name: name})
	if err != nil {
		return err
	}
	defer a.end()
	if err := a.before(); err != nil {
		return err
	}
	if err := do(); err != nil {
		a.fail(err.Error())
		return err
	}
	a.setResult("ok")
	a.changed(write{Request: a.Request})
	return a.after()
}

// Transport is [Call] for an outside service that is reached over HTTP. Each
// request that succeeds, other than a GET, HEAD or OPTIONS, is a fault point. It
// sends through next, or through [http.DefaultTransport] if that is nil. While
// no sweep runs, it does nothing else.
//
// Either ctx or the context of each request must be as [Call] describes. In a
// sweep a reply is read whole, so it must not be an endless stream.
func Transport(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return outsideTransport{ctx, next}
}

type outsideTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t outsideTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p, err := processOf(t.ctx, req.Context())
	if p == nil && err == nil {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		defer func() { _ = req.Body.Close() }() // also if it is never sent
	}
	if err != nil {
		return nil, err
	}
	// The query is left out of the name, since it may hold credentials.
	call := apirequest.Request{Verb: verbCall, Resource: req.Method, Name: strings.Trim(req.URL.Path, "/")}
	if slices.Contains([]string{"", http.MethodGet, http.MethodHead, http.MethodOptions}, req.Method) {
		call.Verb, call.Resource = "get", "outside"
	}
	a, err := p.begin(call)
	if err != nil {
		return nil, err
	}
	defer a.end()
	if err := a.before(); err != nil {
		return a.refuse(req, err)
	}
	// As with the API server, a request that has been sent is seen through.
	resp, _, err := wire.Exchange(t.next, req.WithContext(p.run.ctx))
	if a.replied(resp, err); err == nil && resp.StatusCode < http.StatusBadRequest && isWrite(call) {
		a.changed(write{Request: call})
	}
	if err := a.after(); err != nil {
		return nil, err
	}
	return resp, err
}
