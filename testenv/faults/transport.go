package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// operatorTransport carries the requests of one process.
type operatorTransport struct {
	process *process
	next    http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the underlying transport.
func (t operatorTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t operatorTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req, parsed, err := readRequest(req)
	if err != nil {
		return nil, err
	}
	if isWrite(parsed) {
		t.process.awaitWatches()
	}
	a, err := t.process.begin(parsed)
	if err != nil && t.process.run.ctx.Err() != nil {
		// The run is over. Saying that its objects are gone ends the retries with
		// which a careful operator would hold up the end of the sweep.
		gone := failure(http.StatusNotFound, metav1.StatusReasonNotFound, "faults: the run is over")
		gone.Details = &metav1.StatusDetails{Group: parsed.Group, Kind: parsed.Resource, Name: parsed.Name}
		return reply(req, gone)
	}
	if err != nil {
		return nil, err
	}
	defer a.end()
	if isWrite(parsed) {
		return t.write(a, req)
	}

	// A watch cache may still show the run before this one, so "any version"
	// is answered with the latest.
	if query := req.URL.Query(); query.Get("resourceVersion") == "0" && (parsed.Verb != "watch" || query.Has("sendInitialEvents")) {
		query.Del("resourceVersion")
		if parsed.Verb != "watch" {
			query.Del("resourceVersionMatch")
		}
		req.URL.RawQuery = query.Encode()
	}
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(t.process.ctx, cancel)
	done := func() { stop(); cancel() }
	if parsed.Verb == "watch" {
		return t.watch(a, req.WithContext(ctx), done)
	}
	defer done()
	resp, _, err := exchange(t.next, req.WithContext(ctx))
	a.run.locked(func() {
		a.replied(resp, err)
		t.process.listed = t.process.listed || parsed.Verb == "list"
	})
	return resp, err
}

func (t operatorTransport) write(a *attempt, req *http.Request) (*http.Response, error) {
	r := a.run
	if err := a.before(); err != nil {
		return a.refusal(req, err)
	}
	var resync map[*watch]event
	switch a.fault {
	case Conflict:
		a.touch(objectPath(req, a.Request, a.Name))
	case Lag:
		resync = a.oldStates()
	}
	// Once sent, a write is seen through even if its sender gives up or dies, so
	// that it cannot land after a check or in the next run.
	resp, body, err := exchange(t.next, req.WithContext(r.ctx))
	var obj object
	var changed bool
	r.locked(func() {
		a.replied(resp, err)
		if err != nil || resp.StatusCode >= http.StatusMultipleChoices || a.DryRun {
			return
		}
		obj = decodeObject(body)
		path := objectPath(req, a.Request, obj.Name)
		if a.Resource == "leases" && !slices.Contains(a.process.leases, path) {
			a.process.leases = append(a.process.leases, path)
		}
		if changed = r.stored(a.Request, path, resp.StatusCode, obj, a.revision); !changed {
			a.entry.result += ", no change"
			return
		}
		created := resp.StatusCode == http.StatusCreated
		a.changed(write{Request: a.Request, created: created, watched: slices.ContainsFunc(r.watches, a.on)})
		if a.Name == "" && created {
			a.entry.result += " as " + obj.Name
		}
		for w, old := range resync {
			if w.held {
				w.show(old)
			}
		}
	})
	if changed && !a.ignored {
		a.awaitCaches(obj)
	}
	if err := a.after(); err != nil {
		return nil, err
	}
	return resp, err
}

// replied records the outcome. It needs the lock.
func (a *attempt) replied(resp *http.Response, err error) {
	if err != nil {
		a.fail(err.Error())
		return
	}
	code := resp.StatusCode
	a.entry.result = strconv.Itoa(code)
	if code >= http.StatusBadRequest && (code != http.StatusNotFound || isWrite(a.Request)) {
		a.fail(a.entry.result + " " + http.StatusText(code))
	}
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && !a.ignored && a.Verb != "watch" {
		a.run.stir(time.Duration(seconds) * time.Second)
	}
}

// refusal turns an injected failure into a reply. It has no Retry-After, with
// which client-go would hide it from the operator.
func (a *attempt) refusal(req *http.Request, cause error) (*http.Response, error) {
	code, reason := http.StatusInternalServerError, metav1.StatusReasonInternalError
	switch a.fault {
	case ServerError:
	case Throttled:
		code, reason = http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests
	case DeniedNotFound:
		code, reason = http.StatusNotFound, metav1.StatusReasonNotFound
	case DeniedConflict:
		code, reason = http.StatusConflict, metav1.StatusReasonConflict
	default:
		return nil, cause
	}
	status := failure(code, reason, cause.Error())
	if a.fault.isDenial() {
		status.Message = `admission webhook "deny.faults.reconcilekit.dev" denied the request: ` + status.Message
		status.Details = &metav1.StatusDetails{Group: a.Group, Kind: a.Resource, Name: a.Name}
	}
	a.run.locked(func() { a.entry.result = fmt.Sprintf("%d %s", code, http.StatusText(code)) })
	return reply(req, status)
}

func reply(req *http.Request, status *metav1.Status) (*http.Response, error) {
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: int(status.Code), Request: req, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
	}, nil
}

// touch makes the unrelated write of a Conflict.
func (a *attempt) touch(path string) {
	r := a.run
	const patch = `{"metadata":{"annotations":{"faults.reconcilekit.dev/touched":"true"}}}`
	obj, err := r.server.patch(r.ctx, path, patch)
	r.locked(func() {
		if err != nil {
			r.hit = nil
			r.note("the unrelated write failed: %v", err)
			return
		}
		r.stored(a.Request, path, http.StatusOK, obj, a.revision)
		a.revision = r.revision
	})
	if err == nil {
		a.awaitCaches(obj)
	}
}

// readRequest returns a copy of req that may be changed, and what it asks for.
// The name of an object to be created is in the body.
func readRequest(req *http.Request) (*http.Request, apirequest.Request, error) {
	parsed := apirequest.Parse(req)
	req = req.Clone(req.Context())
	if req.Body == nil || req.Body == http.NoBody {
		return req, parsed, req.Context().Err()
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	if err != nil {
		return nil, parsed, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	if parsed.Verb == "create" && parsed.Name == "" {
		parsed.Name = decodeObject(body).Name
	}
	return req, parsed, req.Context().Err()
}

// exchange sends req and reads the whole reply, which stays readable.
func exchange(next http.RoundTripper, req *http.Request) (*http.Response, []byte, error) {
	resp, err := next.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if err != nil {
		return nil, nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, body, nil
}

// objectPath is the URL path of the object that a write is about. Its name is
// needed only for a create.
func objectPath(req *http.Request, parsed apirequest.Request, name string) string {
	switch {
	case parsed.Subresource != "":
		return strings.TrimSuffix(req.URL.Path, "/"+parsed.Subresource)
	case parsed.Verb == "create":
		return req.URL.Path + "/" + name
	}
	return req.URL.Path
}
