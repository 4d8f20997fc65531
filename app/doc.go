// Package app turns a few hooks into a whole reconciler.
//
// Write [Hooks], pass them to [New], and complete the [App.Builder]. The API
// type never imports this package, and the package puts no name of its own on
// an object. The manual, docs/app.md, says what a reconcile does in each case.
//
// Hooks must be idempotent, and return when their context ends. The App's own writes never
// wake an object. From creation to Ready to deletion it gets three writes and no live
// read, and a reconcile that changes nothing costs no request.
package app
