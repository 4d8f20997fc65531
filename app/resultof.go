package app

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Readiness says how far the things that a hook has applied are. The State of
// package children is one.
type Readiness interface {
	Ready() bool
	// Stalled reports whether waiting will not help.
	Stalled() bool
	// Message says what is not ready.
	Message() string
}

// ResultOf turns a state and its error into what a hook returns:
//
//	return app.ResultOf(kids.Apply(ctx, obj, list))
//
// The object is [Waiting] until the state is ready. It is [Stalled] if the state is,
// or if err has a method Permanent() bool that returns true, as that of a mistake in a
// list of children does. Any other error is retried, also beside a stalled state.
func ResultOf(state Readiness, err error) (Result, error) {
	if state == nil {
		return Result{}, errors.Join(err, errors.New("app.ResultOf got no state"))
	}
	result := Result{Waiting: !state.Ready(), Message: state.Message()}
	if permanent, ok := soleCause[interface{ Permanent() bool }](err); ok && permanent.Permanent() {
		return result, reconcile.TerminalError(err)
	}
	if err == nil && state.Stalled() {
		return result, reconcile.TerminalError(errors.New(result.Message))
	}
	return result, err
}

// soleCause is errors.AsType, but does not look into joined errors, of which
// another may need a retry.
func soleCause[T any](err error) (cause T, ok bool) {
	for ; err != nil && !ok; err = errors.Unwrap(err) {
		cause, ok = err.(T)
	}
	return cause, ok
}
