package runner

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

type roundTripFunc func(next http.RoundTripper, req *http.Request) (*http.Response, error)

type transport struct {
	next      http.RoundTripper
	roundTrip roundTripFunc
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.roundTrip(t.next, req)
}

// WrappedRoundTripper lets client-go reach the underlying transport.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func configThrough(srv *servers.Server, roundTrip roundTripFunc) *rest.Config {
	cfg := srv.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, roundTrip} })
	return cfg
}

// Config is for the test's own requests. They are not intercepted, but their
// objects are in the snapshots, and are removed after the run.
func (r *Run) Config() *rest.Config { return configThrough(r.Server, r.roundTripForTest) }

func (r *Run) roundTripForTest(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	req, parsed, err := wire.ReadRequest(req)
	if err != nil {
		return nil, err
	}
	if !isWrite(parsed) || parsed.DryRun {
		return next.RoundTrip(req)
	}
	entry := r.Trace.Request("(test) " + trace.Describe(parsed))
	w := Write{Request: parsed, byTest: true}
	resp, err := r.write(next, req, &w)
	if err != nil {
		return nil, err
	}
	r.Trace.SetResult(entry, strconv.Itoa(resp.StatusCode))
	if w.Changed {
		r.Log.addTest(w)
	}
	return resp, nil
}

// write sends req, and fills in the outcome of w.
func (r *Run) write(next http.RoundTripper, req *http.Request, w *Write) (*http.Response, error) {
	before := r.objects.latestRevision()
	var sent []byte
	if req.Body != http.NoBody {
		sent, _ = wire.Buffer(&req.Body) // ReadRequest has put it in memory.
	}
	resp, body, err := wire.Exchange(next, req)
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		w.Failure = wire.DecodeFailure(resp.StatusCode, body)
	}
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices || w.DryRun {
		r.objects.history.ObserveRefused(w.ID(), sent)
		return resp, err
	}
	w.Object, w.Created = wire.Decode(body), resp.StatusCode == http.StatusCreated
	w.Path = wire.ObjectPath(req, w.Request, w.Object.Name)
	if w.byTest {
		w.testPath = w.Path
	}
	if w.Verb == "deletecollection" && !wire.HasItems(body) {
		w.accepted = true
		return resp, nil
	}
	r.objects.enter(w, before)
	w.Watched = r.Watches.Cover(w.Request)
	return resp, nil
}

func (r *Run) noteEvent(watch apirequest.Request, obj wire.Object) {
	r.objects.seeRevision(obj.Revision())
	r.Log.addReported(Write{Request: watch, Object: obj}.ID())
}

func (p *process) roundTrip(next http.RoundTripper, httpReq *http.Request) (*http.Response, error) {
	r := p.run
	httpReq, parsed, err := wire.ReadRequest(httpReq)
	if err != nil {
		return nil, err
	}
	req := &Request{process: p, Write: Write{Request: parsed, Path: wire.ObjectPath(httpReq, parsed, parsed.Name)}}
	if r.ctx.Err() != nil {
		// Saying that its objects are gone ends the retries with which a careful
		// operator would hold up the end of the sweep.
		return wire.Reply(httpReq, wire.Failure(parsed, http.StatusNotFound, metav1.StatusReasonNotFound, "the run is over"))
	}
	if !isWrite(parsed) {
		return req.exchange(httpReq, func() (*http.Response, error) { return p.read(next, httpReq, req) })
	}
	if p.listed.Load() {
		// An informer that has just listed gets to open its watch, so that whether
		// this write is watched is not left to chance.
		r.activity.AwaitIdle(p.ctx)
		r.Watches.AwaitOpen(p.ctx)
		p.listed.Store(false)
	}
	return req.exchange(httpReq, func() (*http.Response, error) {
		if err := r.awaitControllersBefore(httpReq, parsed); err != nil {
			return nil, err
		}
		// Once sent, a write is seen through even if its sender gives up or dies, so
		// that it cannot land after a check or in the next run.
		resp, err := r.write(next, httpReq.WithContext(r.ctx), &req.Write)
		if req.accepted && req.Resource == "leases" {
			p.addLease(req.Path)
		}
		return resp, err
	})
}

// awaitControllersBefore lets the server's controllers finish before a patch of a
// built-in kind is sent again. It probably changes nothing, but its reply would
// not show that if one of them wrote the object at the same moment.
func (r *Run) awaitControllersBefore(req *http.Request, write apirequest.Request) error {
	if write.Verb != "patch" || strings.Contains(write.Group, ".") || r.runner.Server.Controllers == testenv.NoControllers {
		return nil
	}
	body, err := wire.Buffer(&req.Body)
	if err != nil || r.Log.Count(fmt.Sprintf("sent %s %s", req.URL.Path, body)) == 1 {
		return err
	}
	if err := r.Server.Settle(r.ctx); err != nil {
		return err
	}
	return r.objects.readRevision(r.ctx)
}

func (p *process) read(next http.RoundTripper, httpReq *http.Request, req *Request) (*http.Response, error) {
	r := p.run
	if refusal := r.Watches.ChooseVersion(httpReq, req.Request); refusal != nil {
		return wire.Reply(httpReq, refusal)
	}
	// A read ends with its process, whatever its own context.
	ctx, cancel := context.WithCancel(httpReq.Context())
	context.AfterFunc(p.ctx, cancel)
	httpReq = httpReq.WithContext(ctx)
	switch {
	case req.Verb == "watch" && r.ignores(req.Resource):
		return next.RoundTrip(httpReq)
	case req.Verb == "watch":
		return r.Watches.Open(next, httpReq, cancel)
	}
	defer cancel()
	resp, body, err := wire.Exchange(next, httpReq)
	if req.Verb == "list" {
		p.listed.Store(true)
	}
	if err == nil {
		r.objects.seeRevision(wire.Decode(body).Revision())
		req.noteRead(resp.StatusCode, body)
	}
	return resp, err
}
