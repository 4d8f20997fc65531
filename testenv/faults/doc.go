// Package faults proves that an operator survives crashes, lost replies and
// stale caches, from one call in a Go test. It works at the HTTP transport, so
// the operator can be a [Manager], any function of a rest.Config, or a [Program]
// in any language.
//
// # Flow
//
// [Sweep] plays a [Scenario] twice without faults, and records the writes that
// the operator made both times. It then plays the scenario once for each
// [Point], which is one [Fault] at one of those writes. After each [Step] the
// cluster must be as it was without faults, or else pass the step's own Check.
// Each point is a subtest. A failure gives what differs, the fault, the requests
// around it and the command that repeats it.
//
// # Guarantees
//
// A run has an API server to itself, holding only what [Options.Server] and
// [Options.Setup] put there.
//
// A crashed operator is cut off for good: none of its later requests, and none
// of its later uses of [Call] or [Transport], has any effect.
//
// Outside the faults [Lag] and [Gap], a write returns only once the operator's
// watches have delivered it. A cache is therefore stale when the sweep makes it
// so, and not by luck.
//
// A check counts only if the operator is at rest before and after it: no request
// is in flight, each watch has had all its events, and [Options.Quiet] has
// passed. That time is counted in short spans, each of which ends only when no
// goroutine has work to do, so a busy machine slows a sweep without cutting its
// waits short.
//
// A planned fault that does not fire fails its subtest.
//
// # Assumptions
//
// The operator runs several times at once, against different servers. In the
// test's process it must therefore keep no state in package variables. It builds
// all its clients from the given configuration. A run has one fault; reads do
// not fail.
package faults
