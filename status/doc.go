// Package status sets conditions, and saves a status without losing anybody's
// data.
//
// Copy the object, change its status in memory, and call [Save] with both.
// [Set], [Remove] and [Summarize] edit conditions in memory only.
//
// # Guarantees
//
// Save sends only what the caller changed, in one request, or none if nothing
// changed at the stored precision. It works on any status struct, and on
// unstructured objects. Objects and maps merge by field, and lists by item.
//
// Other writers' fields and list items survive, known to the Go type or
// not. A concurrent edit of the spec or metadata costs no retry and does not
// lose the status. A race on the status itself is read live, merged and tried
// again; on the same field the caller's change wins. Where both sides may have
// edited one item of a list without keys, the error is [ErrListChanged], a conflict.
//
// A condition's transition time moves only when its status differs from the
// stored one. A metav1.Condition is always valid when sent: a long message is
// cut, and a bad or empty reason is repaired. A type that the caller set is
// stored once, however often it was there before.
//
// Every write is pinned to the UID, so an object that took the same name never
// gets the status.
//
// # Assumptions
//
// The copy was read from the server or its cache. What equals the copy is not
// sent: if the copy is stale, a value that you set back to what it shows stays
// as stored, until a later reconcile sees the difference. The client may get the
// object and patch its status. Any client will do, cached or not; wrap it in
// client.WithFieldOwner to name the field manager. In a test use package
// testenv: controller-runtime's fake client does not patch as a server does.
//
// # Errors
//
// [ErrGone] and [ErrReplaced] mean that there is nothing left to save to.
// [ErrNoSubresource], [ErrPruned] and [ErrRejected] mean that the CRD and the
// code disagree; after the last two, the rest of the status is saved. Failures
// in transit are tried four times and lost races twenty times, with back-off;
// then the error is returned with its cause.
package status
