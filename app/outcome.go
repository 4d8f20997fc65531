package app

import (
	"cmp"
	"errors"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// State is how a reconcile ended. It is also the default reason.
type State string

// The states. docs/app.md has the conditions and the next reconcile that follow from each.
const (
	Succeeded State = "Succeeded" // a hook returned no error
	Waiting   State = "Waiting"   // it set [Result.Waiting]
	Failed    State = "Failed"    // it returned an error, or panicked
	Stalled   State = "Stalled"   // Apply returned a terminal error, or Validate failed
	Paused    State = "Paused"    // see [Hooks.Paused]
	Canceled  State = "Canceled"  // see [Hooks.Canceled]
	Running   State = "Running"   // see [Options.ReportRunning]

	// interrupted is no failure and is not reported: another reconcile, or another
	// process, takes over.
	interrupted State = "Interrupted"
)

// ReasonInvalidSpec is the reason after a failed Validate. It lets a Report
// tell that from a terminal error of Apply.
const ReasonInvalidSpec = "InvalidSpec"

// ReasonInUse is the reason of a deleted object for which [Hooks.InUse] names users.
const ReasonInUse = "InUse"

// ReasonReferenceMissing is the reason of an object that waits for a reference which it
// must hold, and which does not exist or is being deleted; see [RefKind.Hold].
const ReasonReferenceMissing = "ReferenceMissing"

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
// timestamp it is the outcome of Cleanup, unless its reason is [ReasonInUse].
type Outcome struct {
	State State
	// Reason is the hook's own, or else InvalidSpec, InUse, ReferenceMissing, Panicked,
	// FinalizerFailed or the name of the state.
	Reason string
	// Message is the hook's own, or else the redacted text of Err.
	Message string
	// Err is set for Failed and Stalled. It is not redacted.
	Err error
	// RunRequest is the token that this reconcile has handled, if any.
	RunRequest string
}

// redactor is [Options.Redact].
type redactor func(string) string

// classify turns the return values of a hook into an outcome.
func (redact redactor) classify(result Result, err error) Outcome {
	if cause, ok := soleCause[interface{ Waiting() bool }](err); ok && cause.Waiting() { // as from children's Delete
		result.Waiting, result.Message, err = true, redact(cmp.Or(result.Message, err.Error())), nil
	}
	o := Outcome{State: Succeeded, Reason: result.Reason, Message: result.Message, Err: err}
	switch {
	case isPanic(err):
		o.State, o.Reason = Failed, reasonPanicked
	case err != nil && errors.Is(err, reconcile.TerminalError(nil)):
		o.State = Stalled
	case err != nil:
		o.State = Failed
	case result.Waiting:
		o.State = Waiting
	}
	if err != nil {
		o.Message = redact(cmp.Or(o.Message, errorText(err)))
	}
	o.Reason = cmp.Or(o.Reason, string(o.State))
	return o
}

// error returns err for the log. The result wraps nothing, so it is not terminal.
func (redact redactor) error(err error) error { return errors.New(redact(errorText(err))) }

func errorText(err error) string { return strings.Replace(err.Error(), "terminal error: ", "", 1) }
