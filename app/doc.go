// Package app turns a few hooks into a whole reconciler.
//
// Write [Hooks], pass them to [New], and complete the [App.Builder]. The API
// type never imports this package, and the package puts no name of its own on
// an object.
//
// # Flow
//
// The first row that matches decides what a reconcile does:
//
//	The object                          What happens
//	has left the cache                  any unsaved status is saved; it is forgotten
//	is older than our own last write    no hook runs until the cache has caught up
//	is in a loop of status writes       it waits for up to a second
//	is another controller's             nothing, or as if deleting; see Options.OnLeave
//	is deleting, without our finalizer  nothing
//	is deleting, orphaned or no Cleanup the finalizer is removed
//	is deleting                         Cleanup, until it is done; the finalizer is removed
//	is paused or canceled               that is reported
//	fails Validate                      Stalled, with reason InvalidSpec
//	is not Due, and nothing forces it   the time that remains is scheduled
//	otherwise                           the finalizer is saved, then Apply runs
//
// Each [State] says how it is reported and when the next reconcile follows.
//
// # Guarantees
//
// The server has accepted the finalizer before Apply runs. What a hook put in
// the status is saved whatever ends it: an error, a panic, a time-out,
// cancellation or shutdown. Status that cannot be saved is held by UID, and the
// next hook gets it. A hook's edits outside the status are not saved.
//
// An object wakes on creation, a changed spec, deletion, a changed reference, a
// change in one of the control functions of [Hooks], or another writer's undoing
// of its finalizer or status. Our own writes never wake it. From creation to Ready
// to deletion it costs three writes and no live read, and a reconcile that changes
// nothing costs no request.
//
// # In production
//
// [Shard] divides the objects between replicas. [MonitorWatches] and [App.Synced]
// are readiness checks. [Options.TracerProvider] turns on tracing.
//
// # Assumptions
//
// Hooks are idempotent, and return when their context ends. A crash, lost
// leadership or an outage that outlasts shutdown can lose a status, and a new
// leader's cache can be behind. So name what you create after the object's UID,
// or pass the UID as an idempotency key.
//
// # Errors
//
// New reports mistakes in set-up. A failure in a reconcile is logged, counted and
// retried by the App itself, so it shows in the reconcilekit_app metrics and
// not in controller-runtime's count of errors.
package app
