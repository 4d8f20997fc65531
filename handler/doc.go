// Package handler turns events into reconcile requests. Its handlers work with
// any controller-runtime source, and with the builder's Watches.
//
// # Flow
//
// [New] makes a handler from a [MapFunc]: your own, or [ByNamespace], [ByLabel]
// or [ByAnnotation]. Use it when the changed object shows whom to wake. When only
// the reconciled object knows what it reads, record that in a [Tracker].
//
// # Guarantees
//
// An update maps both the old and the new object, and adds each request once.
// Initial-list and resync events have low priority. An event whose mapping fails
// is retried with back-off, away from the informer's goroutine, until it succeeds
// or the controller stops. No version is dropped, and those that wait share the
// memory of what they have in common. A Tracker wakes exactly the current
// referrers of an object, and holds nothing for one that was forgotten.
//
// # Assumptions
//
// A MapFunc is quick, safe for concurrent use, and does not change its object,
// which belongs to the cache. The woken reconcile reads a referenced object live or
// from the informer that woke it: a second cache may still hold the old value.
// One typed Get through a manager's client starts a full informer for that kind,
// whatever was watched as metadata only.
//
// # Errors
//
// Constructors report mistakes in set-up. A failed mapping is logged and counted.
// One that wraps [sigs.k8s.io/controller-runtime/pkg/reconcile.TerminalError] is
// not retried. A panic is not recovered.
package handler
