// Package marks writes and reads the labels, annotations and owner reference
// that say whose child an object is.
package marks

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// Scheme is how the children of one kind of owner are marked.
type Scheme struct {
	Domain string
	// Labels replace the label that holds the owner's UID, if there are any.
	Labels          map[string]string
	OwnerKind       schema.GroupVersionKind
	OwnerNamespaced bool
	// Managers are the field managers that the operator has used.
	Managers []string
}

// OwnerKey is the label with the owner's UID, and the annotation with its name.
func (s Scheme) OwnerKey() string { return s.Domain + "/owner" }

// FingerprintKey is the annotation with the hash of what was applied.
func (s Scheme) FingerprintKey() string { return s.Domain + "/fingerprint" }

// PruneKey is the annotation with the child's prune policy.
func (s Scheme) PruneKey() string { return s.Domain + "/prune" }

// Selector matches the children of all owners.
func (s Scheme) Selector() (labels.Selector, error) {
	if len(s.Labels) > 0 {
		return labels.ValidatedSelectorFromSet(s.Labels)
	}
	exists, err := labels.NewRequirement(s.OwnerKey(), selection.Exists, nil)
	if err != nil {
		return nil, err
	}
	return labels.NewSelector().Add(*exists), nil
}

// LabelsFor returns the labels of owner's children.
func (s Scheme) LabelsFor(owner metav1.Object) map[string]string {
	if len(s.Labels) > 0 {
		return s.Labels
	}
	return map[string]string{s.OwnerKey(): string(owner.GetUID())}
}

// Name returns what the owner annotation holds: Kind.group/namespace/name.
func (s Scheme) Name(owner metav1.Object) string {
	return s.OwnerKind.GroupKind().String() + "/" + owner.GetNamespace() + "/" + owner.GetName()
}

// CanRefer reports whether Kubernetes allows a child in namespace a reference to owner.
func CanRefer(owner metav1.Object, namespace string) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == namespace
}

// Marks are what one child must carry.
type Marks struct {
	Labels, Annotations map[string]string
	OwnerUID            types.UID
	// Reference is nil if the child must have none to its owner.
	Reference *metav1.OwnerReference
}

// For returns the marks of a child of owner. An empty prune is left out.
func (s Scheme) For(owner metav1.Object, prune string, refer bool) Marks {
	m := Marks{Labels: s.LabelsFor(owner), Annotations: map[string]string{s.OwnerKey(): s.Name(owner)}, OwnerUID: owner.GetUID()}
	if prune != "" {
		m.Annotations[s.PruneKey()] = prune
	}
	if refer {
		// Blocking would need the right to update the owner's finalizers on some clusters.
		m.Reference = metav1.NewControllerRef(owner, s.OwnerKind)
		m.Reference.BlockOwnerDeletion = new(false)
	}
	return m
}

// Merged returns the labels, annotations and owner references of obj with m added.
func (m Marks) Merged(obj metav1.Object) metav1.ObjectMeta {
	refs := slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), func(r metav1.OwnerReference) bool { return r.UID == m.OwnerUID })
	if m.Reference != nil {
		refs = append(refs, *m.Reference)
	}
	return metav1.ObjectMeta{Labels: labels.Merge(obj.GetLabels(), m.Labels), Annotations: labels.Merge(obj.GetAnnotations(), m.Annotations), OwnerReferences: refs}
}

// On reports whether obj has the labels and annotations of m.
func (m Marks) On(obj metav1.Object) bool {
	merged := m.Merged(obj)
	return maps.Equal(merged.Labels, obj.GetLabels()) && maps.Equal(merged.Annotations, obj.GetAnnotations())
}

// Owner says whose child obj is. The id is a UID, or a name as [Scheme.Name]
// gives it, or empty. The key is empty unless it names an object of our kind.
//
// A controller reference decides. Without one the annotation does, which
// survives a restore from a backup. The label alone counts only on an object
// that we wrote, since Kubernetes copies labels, as from a Service to its Endpoints.
func (s Scheme) Owner(obj metav1.Object) (id string, key types.NamespacedName) {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		if schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == s.OwnerKind.GroupKind() {
			key.Name = ref.Name
			if s.OwnerNamespaced {
				key.Namespace = obj.GetNamespace()
			}
		}
		return string(ref.UID), key
	}
	if name := obj.GetAnnotations()[s.OwnerKey()]; name != "" {
		if rest, ok := strings.CutPrefix(name, s.OwnerKind.GroupKind().String()+"/"); ok {
			key.Namespace, key.Name, _ = strings.Cut(rest, "/")
		}
		return name, key
	}
	if slices.ContainsFunc(obj.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return slices.Contains(s.Managers, e.Manager) }) {
		id = obj.GetLabels()[s.OwnerKey()]
	}
	return id, key
}
