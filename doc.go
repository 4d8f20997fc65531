// Package reconcilekit is a library of building blocks for Kubernetes
// operators, on controller-runtime. You write the business logic; the library
// gets each API write right, in the fewest requests, and lets you prove it with
// go test.
//
// This package is empty. Each of these can be used alone:
//
//   - [github.com/reconcilekit/reconcilekit/app] turns hooks into a whole reconciler.
//   - [github.com/reconcilekit/reconcilekit/finalizer] adds and removes one finalizer.
//   - [github.com/reconcilekit/reconcilekit/status] sets conditions and saves a status.
//   - [github.com/reconcilekit/reconcilekit/source] feeds informers' events to a controller.
//   - [github.com/reconcilekit/reconcilekit/handler] maps events to requests, and tracks references.
//   - [github.com/reconcilekit/reconcilekit/children] makes the objects that an object owns match a list.
//   - [github.com/reconcilekit/reconcilekit/crdinstall] installs and upgrades CRDs without losing data.
//   - [github.com/reconcilekit/reconcilekit/crdguard] keeps CRDs as they were shipped.
//   - [github.com/reconcilekit/reconcilekit/testenv] runs a real API server inside go test.
//   - [github.com/reconcilekit/reconcilekit/testenv/faults] sweeps an operator with faults.
//   - [github.com/reconcilekit/reconcilekit/testenv/changes] sweeps it with changes of a spec, or an upgrade.
package reconcilekit
