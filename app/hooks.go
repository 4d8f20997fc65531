package app

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/handler"
)

// Hooks is what an operator does with objects of type T. Only Apply is
// required; a nil function is off, and costs nothing.
//
// Apply, Cleanup, InUse and Report run for several objects at once, but never twice
// at once for one. They may change the status of their object. The other
// functions must change nothing and be quick, since they also see the cache's
// own objects, on the informer's goroutine.
type Hooks[T client.Object] struct {
	// Manages reports whether the object is this controller's, as by a class or a
	// tenant. Any other gets no hook, no finalizer and no status. When it becomes
	// false a running Apply is canceled with [ErrNotManaged], its status is saved,
	// and [Options.OnLeave] says what follows. By default every object is managed.
	Manages func(T) bool
	// Validate checks the spec. A failure is terminal until the spec changes,
	// and no finalizer is added.
	Validate func(T) error
	// Refs names the objects that the hooks read, which need not exist. A change
	// to one wakes T. Their kinds are declared in [Options.RefKinds]. It is
	// called before Validate. It may name an object that a hook has put in the status,
	// and then that hook runs once more, when the object is watched.
	//
	// An object that the manager's cache leaves out, by a selector, wakes T as
	// well. A hook must read that one through the manager's API reader.
	Refs func(T) []handler.Ref
	// Apply makes the world match the spec, and fills in the status. It must be
	// idempotent. An error is retried with back-off, unless it wraps
	// reconcile.TerminalError. To patch the object's metadata, pass the client a
	// copy: it decodes the reply over its argument, and so erases unsaved status.
	Apply func(context.Context, T) (Result, error)
	// Cleanup undoes Apply before the object goes, even if that is paused,
	// canceled or invalid. It must be idempotent, and cope with nothing having
	// been made. It is tried until it succeeds; no error is terminal. Without it
	// no finalizer is added.
	Cleanup func(context.Context, T) (Result, error)
	// InUse says who still uses an object that has been deleted. Until nobody does,
	// Cleanup waits, the object is applied as before, and its status has [ReasonInUse]
	// and names them. It is asked before each such Apply and each Cleanup, and every 30
	// seconds in between. After an error neither runs. Orphan overrules it. It needs Cleanup.
	InUse func(context.Context, T) ([]handler.Ref, error)
	// Report writes an outcome into the status. The default is
	// [ReportConditions], which needs accessors on T.
	Report func(T, Outcome)

	// Paused stops Apply from starting. One that is running may finish.
	Paused func(T) bool
	// Canceled is like Paused, but also ends the context of a running Apply,
	// with the cause [ErrCanceled].
	Canceled func(T) bool
	// Orphan lets a deleted object go without Cleanup, and cancels a running one.
	// kubectl delete --cascade=orphan is about owned objects, and does not imply it.
	Orphan func(T) bool
	// RunRequest returns a token. Each new one that is not empty forces a run,
	// unless the object is paused, and reaches Report as [Outcome.RunRequest].
	// With Due, return "" for a token that the status records as handled;
	// otherwise it forces one more run after each restart.
	RunRequest func(T) string
	// SyncPeriod is the time from one Apply to the next, plus up to 10% of
	// jitter. It also caps the back-off. Zero means no periodic run.
	SyncPeriod func(T) time.Duration
	// Timeout bounds the context of Apply, Cleanup and InUse. Zero means no bound.
	Timeout func(T) time.Duration
	// Due returns the earliest time for a routine Apply, usually worked out from
	// the status, so that a restart does not run every object. A change, an event from
	// a watch, a run request or a retry does not wait for it. A time in the future must
	// depend on the object alone.
	//
	// A spec that changed while the operator was down is noticed from the Ready
	// condition or a GetObservedGeneration() int64 method. If T has neither, Due
	// must notice it and return the zero time.
	Due func(T) time.Time
}

// Result is what a hook has to say beside its error. The zero value with a nil
// error is plain success.
type Result struct {
	// Waiting means that the work is not done, though nothing is wrong. The hook
	// runs again on an event or after RequeueAfter, without back-off.
	Waiting bool
	// Reason and Message replace those of the [Outcome], also beside an error.
	Reason, Message string
	// RequeueAfter asks for a run sooner than the sync period. Beside an error
	// it is ignored: see [RetryAfter]. A waiting Cleanup has a default of 30 seconds.
	RequeueAfter time.Duration
}

// AnnotationIsTrue returns a function for Paused, Canceled or Orphan that
// reports whether the annotation key is "true".
func AnnotationIsTrue[T client.Object](key string) func(T) bool {
	return func(obj T) bool { return obj.GetAnnotations()[key] == "true" }
}

// AnnotationValue returns a function for RunRequest that reads the annotation key.
func AnnotationValue[T client.Object](key string) func(T) string {
	return func(obj T) string { return obj.GetAnnotations()[key] }
}

// AnnotationDuration returns a function for SyncPeriod or Timeout that reads
// the annotation key, such as "5m". It gives fallback if that is absent, or is
// not a duration of at least a second.
func AnnotationDuration[T client.Object](key string, fallback time.Duration) func(T) time.Duration {
	return func(obj T) time.Duration {
		if d, err := time.ParseDuration(obj.GetAnnotations()[key]); err == nil && d >= time.Second {
			return d
		}
		return fallback
	}
}
