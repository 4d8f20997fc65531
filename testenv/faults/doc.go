// Package faults proves that an operator survives crashes, lost replies and
// stale caches, from one call in a Go test. It works at the HTTP transport, so
// the operator can be a [Manager], any function of a rest.Config, or a [Program]
// in any language.
//
// [Sweep] plays a [Scenario] twice without faults, and then once for each
// [Point], which is one [Fault] at one of the operator's requests. The manual,
// docs/faults.md, has the rules that a step must meet, and the sweep's guarantees
// and limits.
package faults
