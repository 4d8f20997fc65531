// Package source feeds a controller from informers, with their type checked.
//
// # Flow
//
// [New] joins an informer to a handler, for the builder's WatchesRawSource. The
// informer may come from a client-go factory, from a manager's cache, or from
// [NewFiltered]. That adds to a manager an informer with a filter of its own and
// a typed reader. A manager may have several for one kind, and the kind may be
// optional: its CRD can come and go while the controller runs.
//
// # Guarantees
//
// The controller's workers start only after the handler has had every initial
// object. A delete that was missed during a gap in the watch is delivered with
// DeleteStateUnknown set. The handler gets the initial-list flag and the
// controller's own queue, so priorities work. It is removed from the informer when
// the controller's context ends. A [Filtered] informer's reader is never older
// than the events of that informer.
//
// # Assumptions
//
// The caller runs any informer that it brings. A source is added before its
// controller starts, since controller-runtime waits for no later one. Handlers
// and predicates do not change the objects, which belong to the cache.
//
// # Errors
//
// Constructors report mistakes in set-up. An initial object of another Go type
// stops the controller's start with [ErrWrongType]; a later one is dropped, logged
// and counted. A time-out names the source and the likely cause, and wraps the
// context's error and, for a Filtered informer, the server's last refusal.
package source
