// Package release says who may write a CRD: it orders the releases that CRDs
// record, and names the annotation that keeps every release away.
package release

import "k8s.io/apimachinery/pkg/util/version"

// GuardAnnotation keeps a CRD as it is while it has the value "off".
const GuardAnnotation = "reconcilekit.dev/guard"

// Compare orders semantic versions. Anything else is below them all.
func Compare(a, b string) int {
	va, errA := version.ParseSemantic(a)
	vb, errB := version.ParseSemantic(b)
	switch {
	case errA == nil && (errB != nil || vb.LessThan(va)):
		return 1
	case errB == nil && (errA != nil || va.LessThan(vb)):
		return -1
	}
	return 0
}
