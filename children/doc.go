// Package children makes the objects that an object owns match a list.
//
// On each reconcile, in a hook of package app or in a reconciler of your own,
// pass [Applier.Apply] the whole list. It creates what is missing, updates what
// you changed, undoes edits to the fields that you set, deletes what has left
// the list, and says which children are not ready. A child that is as it should
// be costs no request, also after a restart.
//
// Children are written with server-side apply. An annotation holds a
// fingerprint of what was applied, which shows whether you changed the child.
// Its managedFields show whether somebody else did. Both are metadata, so
// defaults and mutating webhooks cause no write. A Secret's data is cached only
// if [Child.Derive] or [Child.Provision] needs it.
//
// An object that is not the owner's child is never changed or deleted, even if it
// has a child's name or is a copy of one, and however stale the cache is.
package children
