package marks

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
)

// Relation is what a stored object is to an owner.
type Relation int

const (
	// Unclaimed is nobody's child. It may be a copy of one.
	Unclaimed Relation = iota
	// Controlled has another controller.
	Controlled
	// Claimed is marked as the child of another owner, or by another domain.
	Claimed
	// Likely is the owner's child if the owner lists it, as after a restore into
	// another namespace. It is not deleted before it has been adopted.
	Likely
	// Own is the very object that the operator wrote or adopted for this owner.
	Own
)

// Relation decides whose obj is. Every deletion, adoption and repair asks here.
//
// Backups, replicators and Kubernetes itself copy labels, annotations and owner
// references. So the proof is the mark [Child], which in a copy names another
// object. For an object from before that mark, it is managedFields.
func (s Scheme) Relation(obj metav1.Object, kind schema.GroupKind, owner metav1.Object) Relation {
	controller := metav1.GetControllerOfNoCopy(obj)
	self, ownerName := NameOf(kind, obj), NameOf(s.OwnerKind.GroupKind(), owner)
	markedSelf, markedOwner := s.Get(obj, Child), s.Get(obj, Owner)
	ownerMoved := ownerName.movedFrom(ParseName(markedOwner))
	switch {
	case controller != nil && controller.UID != owner.GetUID():
		return Controlled
	case markedSelf != "" && markedSelf != self.String():
		if ownerMoved && self.movedFrom(ParseName(markedSelf)) {
			return Likely
		}
		return claimedIf(Claimant(obj, kind) != Name{})
	case markedOwner == "":
		return s.relationWithoutMarks(obj, kind, owner)
	case controller == nil && markedOwner != ownerName.String():
		if ownerMoved && markedSelf == "" && self.Namespace == ownerName.Namespace && !s.wroteInPlace(obj) {
			return Likely
		}
		return Claimed
	case markedSelf != "":
		return Own
	}
	uid, labelled := obj.GetLabels()[s.Key(Owner)]
	return ownIf(s.wroteInPlace(obj) && (!labelled || uid == string(owner.GetUID())))
}

// relationWithoutMarks is for a child from before the library, or one that has lost its annotations.
func (s Scheme) relationWithoutMarks(obj metav1.Object, kind schema.GroupKind, owner metav1.Object) Relation {
	entries := fields.Entries(obj.GetManagedFields())
	wrote := slices.ContainsFunc(s.Managers, entries.Has)
	claimant, controller := Claimant(obj, kind), metav1.GetControllerOfNoCopy(obj)
	// A child that we had marked has lost its prune policy with its annotations.
	switch {
	case claimant == NameOf(s.OwnerKind.GroupKind(), owner), claimant != Name{} && controller == nil:
		return Claimed
	case controller != nil:
		hadMarks := !ptr.Deref(controller.BlockOwnerDeletion, true) || obj.GetLabels()[s.Key(Owner)] != "" ||
			entries.Owns(s.Managers[0], "metadata", "annotations", s.Key(Fingerprint)) // as in a copy that left them out
		return ownIf(wrote && !hadMarks)
	case wrote && obj.GetLabels()[s.Key(Owner)] == string(owner.GetUID()):
		hadMarks := entries.Applied(s.Managers[0]) != nil
		return ownIf(!hadMarks)
	}
	return Unclaimed
}

// wroteInPlace reports whether our field manager wrote obj itself. Some restores
// copy managedFields, but no owner references. Our entries then list a reference
// that is not there, or are older than the object.
func (s Scheme) wroteInPlace(obj metav1.Object) bool {
	entries, manager := fields.Entries(obj.GetManagedFields()), s.Managers[0]
	if len(obj.GetOwnerReferences()) > 0 {
		return entries.Has(manager)
	}
	began := obj.GetCreationTimestamp().Add(-time.Minute) // the request that created it may have taken that long
	return !entries.Owns(manager, "metadata", "ownerReferences") && slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Time != nil && e.Time.After(began)
	})
}

func claimedIf(claimed bool) Relation {
	if claimed {
		return Claimed
	}
	return Unclaimed
}

func ownIf(proven bool) Relation {
	if proven {
		return Own
	}
	return Likely
}

// Claimant returns the owner that the marks of any domain name, unless they were
// copied from another object. It is zero if there is none.
func Claimant(obj metav1.Object, kind schema.GroupKind) Name {
	annotations := obj.GetAnnotations()
	for key, owner := range annotations {
		domain, isOwner := strings.CutSuffix(key, string(Owner))
		if !isOwner || annotations[domain+string(Fingerprint)] == "" {
			continue
		}
		if self := annotations[domain+string(Child)]; self == "" || self == NameOf(kind, obj).String() {
			return ParseName(owner)
		}
	}
	return Name{}
}

// Candidate says for which owner obj is worth a look. The id is a UID, or what
// [Scheme.OwnerName] returns, or empty. The key is empty unless it names an
// object of the owner's kind.
func (s Scheme) Candidate(obj metav1.Object, kind schema.GroupKind) (id string, key types.NamespacedName) {
	if self := s.Get(obj, Child); self != "" && self != NameOf(kind, obj).String() {
		return "", key
	}
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		if schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == s.OwnerKind.GroupKind() {
			key.Name = ref.Name
			if s.OwnerNamespaced {
				key.Namespace = obj.GetNamespace()
			}
		}
		return string(ref.UID), key
	}
	if id = s.Get(obj, Owner); id == "" {
		return obj.GetLabels()[s.Key(Owner)], key
	}
	if name := ParseName(id); name.Kind == s.OwnerKind.GroupKind() {
		key = name.NamespacedName
	}
	return id, key
}
