package children

import "k8s.io/apimachinery/pkg/runtime/schema"

// facts are what is known about a listed child and the object that has its name.
type facts struct {
	exists, ours, controlled, terminating bool
	// adopt and refer say that the child has Adopt, and that it needs an owner reference.
	adopt, refer bool
	// changed says that the fingerprint differs, and drifted that we have lost a field.
	changed, drifted bool
}

// decide says what to do about a listed child. Failed means that its name is taken.
func decide(f facts) Action {
	switch {
	case !f.exists:
		return Created
	case !f.ours && (f.controlled || !f.adopt):
		return Failed
	case f.terminating:
		return Waiting
	case !f.ours || f.refer && !f.controlled:
		return Adopted
	case f.changed:
		return Updated
	case f.drifted:
		return Repaired
	}
	return Unchanged
}

// prunable says whether a child with the stored policy may be deleted. A policy
// that is misspelt keeps the child.
func prunable(kind schema.GroupKind, policy PrunePolicy) bool {
	switch kind {
	case schema.GroupKind{Kind: "PersistentVolumeClaim"}, schema.GroupKind{Kind: "Namespace"},
		schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:
		return policy == PruneAlways
	}
	return policy == PruneAlways || policy == ""
}
