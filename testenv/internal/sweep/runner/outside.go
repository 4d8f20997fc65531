package runner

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

// VerbCall is the verb of a change to something outside the API server.
const VerbCall = "call"

// ErrNoOperator fails a run during which an outside call had another context.
var ErrNoOperator = errors.New("faults.Transport or faults.Call needs the context that the operator was given")

// activeRuns has each *Run in progress as a key. A call that has lost its context
// has no other way to tell a sweep from production.
var activeRuns sync.Map

// processOf returns the operator that the first such context belongs to, or nil
// if no run is in progress. If none does, it fails every run: an operator would
// only retry the error, and the sweep might prove nothing.
func processOf(contexts ...context.Context) (_ *process, err error) {
	for _, ctx := range contexts {
		if p, ok := ctx.Value(processKey{}).(*process); ok {
			return p, nil
		}
	}
	for r := range activeRuns.Range {
		err = ErrNoOperator
		r.(*Run).abort(err)
	}
	return nil, err
}

// Call makes do a request of the operator that ctx belongs to.
func Call(ctx context.Context, name string, do func() error) error {
	p, err := processOf(ctx)
	if err != nil {
		return err
	}
	if p == nil {
		return do()
	}
	req := &Request{process: p, Write: Write{Request: apirequest.Request{Verb: VerbCall, Name: name}}}
	return req.do(func() error {
		if err := do(); err != nil {
			req.Result, req.Failed = err.Error(), true
			return err
		}
		req.Result, req.accepted, req.Changed = "ok", true, true
		return nil
	})
}

// Transport makes each request a [Call], or a read if its method changes nothing.
func Transport(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	return transport{next, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		p, err := processOf(ctx, req.Context())
		if p == nil && err == nil {
			return next.RoundTrip(req)
		}
		if req.Body != nil {
			defer func() { _ = req.Body.Close() }() // also if it is never sent
		}
		if err != nil {
			return nil, err
		}
		return p.roundTripOutside(next, req)
	}}
}

func (p *process) roundTripOutside(next http.RoundTripper, httpReq *http.Request) (*http.Response, error) {
	// The query is left out of the name, since it may hold credentials.
	call := apirequest.Request{Verb: VerbCall, Resource: httpReq.Method, Name: strings.Trim(httpReq.URL.Path, "/")}
	if slices.Contains([]string{"", http.MethodGet, http.MethodHead, http.MethodOptions}, httpReq.Method) {
		call.Verb, call.Resource = "get", "outside"
	}
	req := &Request{process: p, Write: Write{Request: call}}
	return req.exchange(httpReq, func() (*http.Response, error) {
		// As with the API server, a request that has been sent is seen through.
		resp, body, err := wire.Exchange(next, httpReq.WithContext(p.run.ctx))
		if err == nil && !req.MayChange() {
			req.noteRead(resp.StatusCode, body)
		}
		req.accepted = req.MayChange() && err == nil && resp.StatusCode < http.StatusBadRequest
		req.Changed = req.accepted
		return resp, err
	})
}
