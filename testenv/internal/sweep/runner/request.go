package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

const (
	// maxRepeats is how many writes of one verb on one resource a step may have in a namespace.
	// Those without an effect have a limit of their own, which a poll does not reach.
	maxRepeats, maxIdleRepeats = 300, 3000
	// maxRetries is more failures of one request than a back-off allows in a step.
	maxRetries = 20
	// relistBackOff covers an informer's wait after its list has failed.
	relistBackOff = 2 * time.Second
	// firstBackOff covers the first retry of a work queue, at 5 ms, and of package
	// app, at 50 ms. Both double it with each failure.
	firstBackOff = 60 * time.Millisecond
)

// Request is one request or outside call of the operator's. Sending it fills in
// its outcome.
type Request struct {
	Write
	Entry *trace.Entry
	// Result is what the trace will say of it.
	Result string
	// Failed means that the operator is expected to try again.
	Failed bool
	// News means that it is the step's first such read, or the first since what it
	// looks for has come or gone. How many others there are depends on timing.
	News bool

	process *process
	refusal *metav1.Status
}

func isWrite(r apirequest.Request) bool {
	return r.Verb == VerbCall || (r.Resource != "" && !slices.Contains([]string{"get", "list", "watch"}, r.Verb))
}

// MayChange reports whether the request is a write, and no dry run.
func (req *Request) MayChange() bool { return isWrite(req.Request) && !req.DryRun }

// Context lasts as long as the run.
func (req *Request) Context() context.Context { return req.process.run.ctx }

// KillSender kills the operator that made the request.
func (req *Request) KillSender() { req.process.kill() }

// Refuse answers in the server's stead. [Run.Intercept] must return its error.
// The reply has no Retry-After, with which client-go would hide it from the operator.
func (req *Request) Refuse(code int32, reason metav1.StatusReason, message string) error {
	req.Result = wire.StatusLine(int(code))
	req.refusal = wire.Failure(req.Request, code, reason, message)
	return errors.New(message)
}

// PatchObject sends another writer's JSON patch to the object of a write, and
// returns once the operator's watches have delivered it.
func (req *Request) PatchObject(jsonPatch string) error {
	r := req.process.run
	before := r.objects.latestRevision()
	obj, err := r.Server.Patch(r.ctx, req.Path, types.JSONPatchType, jsonPatch)
	if err != nil {
		return err
	}
	patch := Write{Request: req.Request, Path: req.Path, Object: obj}
	patch.Verb = "patch"
	r.objects.enter(&patch, before)
	r.Watches.AwaitWrite(req.process.ctx, patch.Request, obj)
	return nil
}

// do makes the request through send. A dead process can send nothing, and does not
// learn the outcome of what it had sent.
func (req *Request) do(send func() error) error {
	p := req.process
	end, err := p.begin()
	if err != nil {
		return err
	}
	defer end()
	if p.run.ignores(req.Resource) {
		err = send()
	} else {
		err = req.follow(send)
	}
	if p.dead() {
		return ErrKilled
	}
	return err
}

// follow intercepts and records the request. A write returns once the operator's
// caches have it.
func (req *Request) follow(send func() error) error {
	r := req.process.run
	req.Entry = &trace.Entry{Text: trace.Describe(req.Request)}
	if req.Resource != "" || req.Verb == VerbCall { // Discovery is not shown.
		req.Entry = r.Trace.Request(req.Entry.Text)
	}
	r.activity.Meet(req.Entry.Text)
	defer r.activity.ExcusePoll(req.Entry.Text)()

	req.Result = "not sent"
	err := r.Intercept(req, send)

	r.Trace.SetResult(req.Entry, req.Result)
	if req.accepted {
		r.Log.addOperator(req.Write)
	}
	if req.Changed && req.Watched {
		r.Watches.AwaitWrite(req.process.ctx, req.Request, req.Object)
	}
	req.Failed = req.Failed || err != nil
	req.limitRepeats()
	req.noteWork()
	return err
}

// limitRepeats ends a run whose operator writes in a loop.
func (req *Request) limitRepeats() {
	if !req.MayChange() {
		return
	}
	r := req.process.run
	kind, limit := strconv.Quote(trace.Describe(apirequest.Request{Verb: req.Verb, Resource: req.Resource, Subresource: req.Subresource})), maxRepeats
	if !req.Changed {
		kind, limit = kind+" to no effect", maxIdleRepeats
	}
	if r.Log.Count(kind+req.Namespace) > limit {
		r.abort(Finding(fmt.Errorf("the operator never comes to rest: it sent %s over %d times", kind, limit)))
	}
}

// noteWork tells the monitor what may follow from the request.
func (req *Request) noteWork() {
	r, id := req.process.run, req.Entry.Text
	var failures, most int
	if req.Failed {
		failures, most = r.Log.addFailure(id)
	}
	switch {
	case req.Failed && failures <= r.Retries:
		// A work queue keeps one back-off for a reconcile, whichever of its requests fails.
		backOff := min(firstBackOff<<min(most-1, 16), r.runner.Patience)
		// A longer back-off is waited for only until the retry has come.
		r.activity.Observe(min(backOff, firstBackOff))
		if req.Verb == "list" {
			backOff = max(backOff, relistBackOff)
		}
		r.activity.Expect(id, backOff)
	case req.Changed:
		r.activity.Observe(0)
	default:
		r.activity.ObserveIdle(id)
	}
}

// noteRead takes the reply to a get or a list.
func (req *Request) noteRead(code int, body []byte) {
	r := req.process.run
	if req.Resource != "" && !r.ignores(req.Resource) && (code < http.StatusMultipleChoices || code == http.StatusNotFound) {
		req.News = r.Log.addRead(req.Request, code != http.StatusNotFound && (req.Verb != "list" || wire.HasItems(body)))
	}
}

// exchange is do for a request over HTTP.
func (req *Request) exchange(httpReq *http.Request, send func() (*http.Response, error)) (resp *http.Response, err error) {
	err = req.do(func() (err error) {
		resp, err = send()
		req.noteReply(resp, err)
		return err
	})
	switch {
	case req.refusal != nil:
		return wire.Reply(httpReq, req.refusal)
	case err != nil:
		return nil, err
	}
	return resp, nil
}

func (req *Request) noteReply(resp *http.Response, err error) {
	if err != nil {
		req.Result, req.Failed = err.Error(), true
		return
	}
	code := resp.StatusCode
	req.Result = strconv.Itoa(code)
	req.Failed = code >= http.StatusBadRequest && (code != http.StatusNotFound || isWrite(req.Request))
	switch {
	case req.Failed:
		req.Result = wire.StatusLine(code)
	case req.MayChange() && !req.Changed:
		req.Result += ", no change"
	case req.Created && req.Name == "":
		req.Result += " as " + req.Object.Name
	}
	r := req.process.run
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && req.Verb != "watch" && !r.ignores(req.Resource) {
		r.activity.Observe(time.Duration(seconds) * time.Second)
	}
}
