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

// Mark is the part of an annotation's key that follows the domain.
type Mark string

const (
	// Owner holds the owner's name. As a label, it holds the owner's UID.
	Owner Mark = "/owner"
	// Child holds the child's own name, so a copy names another object.
	Child Mark = "/child-identity"
	// Fingerprint holds a hash of what was applied, or [Once].
	Fingerprint Mark = "/fingerprint"
	// Growing is on a StatefulSet whose claims may still lack the size of its templates.
	Growing Mark = "/growing"
	// Replacement is on the placeholder of a StatefulSet, and holds what is to be created.
	Replacement Mark = "/replacement"
	// Prune holds the child's prune policy.
	Prune Mark = "/prune"
	// Revision holds a random value that changes with a Secret's data.
	Revision Mark = "/data-revision"
	// Rewritten is on a Secret whose data a webhook has changed in a way that it would
	// not repeat. It holds the owner's generation for which that data stands.
	Rewritten Mark = "/data-rewritten-for"
	// Secrets holds the last version seen of each Secret that restarts a workload.
	Secrets Mark = "/seen-secret-versions"
	// Lists holds a hash of each list that is filled or reordered, and is left so.
	Lists Mark = "/accepted-lists"
	// Detached is "true" on a child that lacks its owner reference on purpose, and still goes with its owner.
	Detached Mark = "/detached"
	// Derived holds a JSON list of the derived keys of a Secret whose values the operator needs.
	Derived Mark = "/derived-keys"
	// Rotated holds a JSON map of the last request to rotate each key of a Secret.
	Rotated Mark = "/rotated-for"
	// HeldTemplate holds, as JSON, the Pod template that a workload keeps while its roll-out is held.
	HeldTemplate Mark = "/held-pod-template"
	// NextTemplate holds a hash of the Pod template that the list has meanwhile.
	NextTemplate Mark = "/next-pod-template"
)

// Once is the fingerprint of a child whose contents are generated.
const Once = "once"

// IsMark reports whether key may be a mark, of any domain.
func IsMark(key string) bool {
	i := strings.IndexByte(key, '/')
	return i >= 0 && slices.Contains([]Mark{Owner, Child, Fingerprint, Growing, Replacement, Prune, Revision, Rewritten, Secrets, Lists, Detached, Derived, Rotated, HeldTemplate, NextTemplate}, Mark(key[i:]))
}

// Scheme is how the children of one kind of owner are marked.
type Scheme struct {
	Domain string
	// Labels replace the label that holds the owner's UID, if there are any.
	Labels          map[string]string
	OwnerKind       schema.GroupVersionKind
	OwnerNamespaced bool
	// Managers are the operator's field manager, and then its former ones.
	Managers []string
}

// Key returns the key of a mark.
func (s Scheme) Key(m Mark) string { return s.Domain + string(m) }

// Get returns the value of a mark on obj.
func (s Scheme) Get(obj metav1.Object, m Mark) string { return obj.GetAnnotations()[s.Key(m)] }

// Selector matches the children of all owners.
func (s Scheme) Selector() (labels.Selector, error) {
	if len(s.Labels) > 0 {
		return labels.ValidatedSelectorFromSet(s.Labels)
	}
	exists, err := labels.NewRequirement(s.Key(Owner), selection.Exists, nil)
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
	return map[string]string{s.Key(Owner): string(owner.GetUID())}
}

// OwnerName returns what the mark [Owner] holds on a child of owner.
func (s Scheme) OwnerName(owner metav1.Object) string {
	return NameOf(s.OwnerKind.GroupKind(), owner).String()
}

// For returns the marks of a child of owner that its fingerprint covers. An
// empty prune is left out.
func (s Scheme) For(owner metav1.Object, prune string, refer bool) Marks {
	m := Marks{Labels: s.LabelsFor(owner), Annotations: map[string]string{s.Key(Owner): s.OwnerName(owner)}, OwnerUID: owner.GetUID()}
	if prune != "" {
		m.Annotations[s.Key(Prune)] = prune
	}
	if refer {
		// Stored fingerprints cover this value, whatever the child's reference has.
		m.Reference = metav1.NewControllerRef(owner, s.OwnerKind)
		m.Reference.BlockOwnerDeletion = new(false)
	}
	return m
}

// Strip removes the annotations of this domain and the reference to owner. A
// child that the caller copied from a stored object has them.
func (s Scheme) Strip(obj, owner metav1.Object) {
	annotations := obj.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return IsMark(key) && strings.HasPrefix(key, s.Domain+"/") })
	if len(annotations) == 0 {
		annotations = nil
	}
	obj.SetAnnotations(annotations)
	obj.SetOwnerReferences(ReferencesWithout(obj, owner.GetUID()))
}

// Name is how a mark names an object.
type Name struct {
	Kind schema.GroupKind
	types.NamespacedName
}

// NameOf returns the name of obj, which has that kind.
func NameOf(kind schema.GroupKind, obj metav1.Object) Name {
	return Name{kind, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
}

// ParseName reads what [Name.String] wrote.
func ParseName(text string) (n Name) {
	kind, rest, _ := strings.Cut(text, "/")
	n.Kind = schema.ParseGroupKind(kind)
	n.Namespace, n.Name, _ = strings.Cut(rest, "/")
	return n
}

// String returns Kind.group/namespace/name.
func (n Name) String() string { return n.Kind.String() + "/" + n.Namespace + "/" + n.Name }

// movedFrom reports whether n differs from old in its namespace alone.
func (n Name) movedFrom(old Name) bool {
	return n.Kind == old.Kind && n.Name == old.Name && n.Namespace != old.Namespace
}

// CanRefer reports whether Kubernetes allows a child in namespace a reference to owner.
func CanRefer(owner metav1.Object, namespace string) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == namespace
}

// Blocks reports whether ref, which may be nil, holds up a foreground deletion.
func Blocks(ref *metav1.OwnerReference) bool {
	return ref != nil && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
}

// Refers reports whether obj has an owner reference with that UID.
func Refers(obj metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner })
}

// ReferencesWithout returns the owner references of obj that have another UID.
func ReferencesWithout(obj metav1.Object, owner types.UID) (others []metav1.OwnerReference) {
	for _, ref := range obj.GetOwnerReferences() {
		if ref.UID != owner {
			others = append(others, ref)
		}
	}
	return others
}

// Marks are what one child must carry.
type Marks struct {
	// An annotation with an empty value must be absent.
	Labels, Annotations map[string]string
	OwnerUID            types.UID
	// Reference is nil if the child must have none to its owner.
	Reference *metav1.OwnerReference
}

// Merged returns the labels, annotations and owner references of obj with m added.
func (m Marks) Merged(obj metav1.Object) metav1.ObjectMeta {
	refs := ReferencesWithout(obj, m.OwnerUID)
	if m.Reference != nil {
		refs = append(refs, *m.Reference)
	}
	annotations := labels.Merge(obj.GetAnnotations(), m.Annotations)
	for key, value := range m.Annotations {
		if value == "" {
			delete(annotations, key)
		}
	}
	return metav1.ObjectMeta{Labels: labels.Merge(obj.GetLabels(), m.Labels), Annotations: annotations, OwnerReferences: refs}
}

// On reports whether obj has all of m.
func (m Marks) On(obj metav1.Object) bool {
	within := func(want, have map[string]string) bool {
		for key, value := range want {
			if have[key] != value {
				return false
			}
		}
		return true
	}
	referenced := !Refers(obj, m.OwnerUID)
	if m.Reference != nil {
		controller := metav1.GetControllerOfNoCopy(obj)
		referenced = controller != nil && controller.UID == m.OwnerUID && (Blocks(controller) || !Blocks(m.Reference))
	}
	return referenced && within(m.Labels, obj.GetLabels()) && within(m.Annotations, obj.GetAnnotations())
}
