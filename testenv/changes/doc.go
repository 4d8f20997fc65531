// Package changes finds the bugs that an operator has when a spec changes, or when
// the operator itself is upgraded. It needs the CRDs and one sample, and no check
// and no cluster.
//
// [Sweep] sets, changes, removes and swaps each field of the sample's spec, and
// compares each result with that of an object that was created so. [SweepUpgrade]
// has a new release take over from an old one. The manual, docs/changes.md, says
// what each finding means, and what the sweeps cannot see.
package changes
