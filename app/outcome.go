package app

import (
	"errors"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// State is how a reconcile ended. It is also the default reason.
type State string

// The states, each with the conditions that [ReportConditions] gives it.
const (
	// Succeeded is Ready=True. The next run comes after the sync period.
	Succeeded State = "Succeeded"
	// Waiting is Ready=False and Reconciling=True. The next run comes on an
	// event, or after the hook's delay.
	Waiting State = "Waiting"
	// Failed, after an error or a panic, is Ready=False and Reconciling=True. It
	// is retried after [Options.Backoff], or as [RetryAfter] says.
	Failed State = "Failed"
	// Stalled, after a terminal error or a failed Validate, is Ready=False and
	// Stalled=True. The next run comes on a change or a run request.
	Stalled State = "Stalled"
	// Paused is Paused=True, and leaves Ready as it was.
	Paused State = "Paused"
	// Canceled is reported like Paused, with its own reason.
	Canceled State = "Canceled"
	// Running is Ready=Unknown and Reconciling=True; see [Options.ReportRunning].
	Running State = "Running"

	// interrupted is no failure and is not reported: another reconcile, or another
	// process, takes over.
	interrupted State = "Interrupted"
)

// ReasonInvalidSpec is the reason after a failed Validate. It lets a Report
// tell that from a terminal error of Apply.
const ReasonInvalidSpec = "InvalidSpec"

const (
	reasonPanicked        = "Panicked"
	reasonFinalizerFailed = "FinalizerFailed"
	reasonStatusNotSaved  = "StatusNotSaved"
)

// The causes with which the context of a running hook ends; see context.Cause.
var (
	// ErrCanceled means that [Hooks.Canceled] became true during Apply, or
	// [Hooks.Orphan] during Cleanup.
	ErrCanceled = errors.New("canceled on request")
	// ErrDeleted means that the object is being deleted, or has left the cache.
	ErrDeleted = errors.New("the object was deleted")
	// ErrNotManaged means that [Hooks.Manages] became false.
	ErrNotManaged = errors.New("the object is no longer managed by this controller")
)

// Outcome is what [Hooks.Report] is told. On an object with a deletion
// timestamp it is the outcome of Cleanup.
type Outcome struct {
	State State
	// Reason is the hook's own, or else InvalidSpec, Panicked, FinalizerFailed or
	// the name of the state.
	Reason string
	// Message is the hook's own, or else the redacted text of Err.
	Message string
	// Err is set for Failed and Stalled. It is not redacted.
	Err error
	// RunRequest is the token that this reconcile has handled, if any.
	RunRequest string
}

// classify turns the return values of a hook into an outcome.
func classify(result Result, err error, redact func(string) string) Outcome {
	o := Outcome{State: Succeeded, Reason: result.Reason, Message: result.Message, Err: err}
	switch {
	case err != nil && errors.Is(err, reconcile.TerminalError(nil)):
		o.State = Stalled
	case err != nil:
		o.State = Failed
	case result.Waiting:
		o.State = Waiting
	}
	if err != nil {
		if o.Message == "" {
			o.Message = strings.Replace(err.Error(), "terminal error: ", "", 1)
		}
		o.Message = redact(o.Message)
	}
	if o.Reason == "" {
		o.Reason = string(o.State)
	}
	return o
}
