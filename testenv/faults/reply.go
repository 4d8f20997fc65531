package faults

import (
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

const refused = "faults: refused by an injected fault"

var errLostReply = errors.New("faults: connection reset before the reply came")

type lostReply struct{ undisturbed }

func (lostReply) fits(s site) bool { return s.write != nil }

func (lostReply) describe() string { return "this request took effect, but its reply was lost" }

func (lostReply) intercept(t *trial, req *request) error {
	return t.afterRequest(req, func() error {
		req.Result += ", reply lost"
		return errLostReply
	})
}

type serverError struct{ undisturbed }

func (serverError) fits(s site) bool { return s.write != nil }

func (serverError) describe() string { return "this request failed and had no effect" }

func (serverError) intercept(t *trial, req *request) error {
	return t.insteadOfWrite(req, func() error {
		return req.Refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, refused)
	})
}

type failedRead struct{ undisturbed }

func (failedRead) fits(s site) bool { return s.read }

func (failedRead) describe() string { return "this read failed" }

// intercept sends the read first, since only its answer tells whether it is the point's.
func (failedRead) intercept(t *trial, req *request) error {
	return t.afterRequest(req, func() error {
		return req.Refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, refused)
	})
}

type throttled struct{ undisturbed }

// fits leaves out a [Call], which has no Resource and no status code.
func (throttled) fits(s site) bool { return s.write != nil && s.write.Resource != "" }

func (throttled) describe() string { return "this request was refused with a 429" }

func (throttled) intercept(t *trial, req *request) error {
	return t.insteadOfWrite(req, func() error {
		return req.Refuse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, refused)
	})
}

// denials is how often a webhook refuses a write: enough to outlast two rounds
// of three tries, after which a writer may take it that others did its work.
const denials = 6

type denial struct {
	undisturbed
	code   int32
	reason metav1.StatusReason
}

func (denial) fits(s site) bool { return s.write != nil && s.write.Verb != runner.VerbCall }

func (denial) describe() string {
	return "an admission webhook refused this request and its first retries, with a misleading code"
}

func (d denial) intercept(t *trial, req *request) error {
	if !req.candidate {
		return req.send()
	}
	try := t.Log.Count("tried under a denial")
	if try > denials {
		return req.send()
	}
	t.fire(req.Entry)
	t.Operator.TolerateExits(1)
	return req.Refuse(d.code, d.reason, `admission webhook "deny.faults.reconcilekit.dev" denied the request: `+refused)
}
