// Package finalizer adds and removes one finalizer, safely.
//
// Call [Add] before the first side effect, and [Remove] after the clean-up.
// Neither ends the reconcile: carry on with the same object.
//
// # Guarantees
//
// Only our entry is touched, even from a stale copy: the spec, its field
// ownership, fields that the Go type lacks and other finalizers stay as they
// are, and a name is never stored twice. A call costs one request, or none if
// the copy shows nothing to do. Only a concurrent change to the finalizers
// themselves costs a live read and another try.
//
// Every write is pinned to the UID, so an object that took the same name is
// never touched.
//
// In the caller's object only the finalizers are refreshed; an unsaved spec or
// status survives. Its resourceVersion advances only if the reply shows that
// nobody else wrote in between, so a later Update cannot erase such a write. An
// unsaved edit of the metadata, or of a status that was written before, looks
// like another writer's, so after one an Update conflicts. Package status saves
// it without that risk.
//
// # Assumptions
//
// The object was read from the server or its cache, and the client may get and
// patch it. Any client will do, cached or not; wrap it in client.WithFieldOwner
// to name the field manager.
//
// # Errors
//
// [ErrReplaced], [ErrGone] and [ErrDeleting] mean that the copy is out of date,
// and an event for the newer state is on its way. Failures in transit are tried
// four times and lost races twenty times, with back-off; then the error is
// returned with its cause.
package finalizer
