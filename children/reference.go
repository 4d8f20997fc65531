package children

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// refusesBlocking reports whether err says that a reference may not hold up the foreground
// deletion of its owner. Some clusters allow that only with the right to update the owner's
// finalizers. They also refuse it for up to 30 seconds after the owner's CRD was installed,
// which says nothing about the next child.
func (r *request) refusesBlocking(err error) bool {
	if err == nil || !strings.Contains(err.Error(), "cannot set blockOwnerDeletion") {
		return false
	}
	r.mayNotBlock = true
	if !strings.Contains(err.Error(), "cannot find RESTMapping") {
		r.applier.mayNotBlock.Store(true)
	}
	return true
}

// block makes the reference in m a blocking one. A deleted owner gets no more of those,
// or a reconciler that creates its children again would keep it for ever.
func (r *request) block(m *marks.Marks, once bool) {
	// Should a generated value lose its annotations and have no label of ours, only its
	// reference tells it from a child that predates the library, and may be pruned.
	if m.Reference == nil || once && len(r.applier.marks.Labels) > 0 {
		return
	}
	wanted := r.own.owner.GetDeletionTimestamp() == nil || r.live != nil && marks.Blocks(metav1.GetControllerOfNoCopy(r.live))
	m.Reference.BlockOwnerDeletion = new(wanted && !r.mayNotBlock && !r.applier.mayNotBlock.Load())
}

// outdated reports whether v refers to another version of the owner. The garbage
// collector never deletes it once that version is no longer served.
func (o *ownership) outdated(v *store.Version) bool {
	ref := metav1.GetControllerOfNoCopy(v)
	return ref != nil && ref.UID == o.owner.GetUID() && ref.APIVersion != o.applier.marks.OwnerKind.GroupVersion().String()
}

// renewReference mends an outdated reference, also of a child that is not applied.
func (r *request) renewReference(ctx context.Context) error {
	if !r.own.outdated(r.live) || r.own.relation(r.key, r.live) != marks.Own {
		return nil
	}
	m := marks.Marks{OwnerUID: r.own.owner.GetUID(), Reference: metav1.GetControllerOf(r.live)}
	m.Reference.APIVersion = r.applier.marks.OwnerKind.GroupVersion().String()
	if r.own.generated(r.live) { // an old fingerprint shows that only beside the old reference
		m.Annotations = map[string]string{r.applier.marks.Key(marks.Fingerprint): marks.Once}
	}
	return r.setMarks(ctx, m)
}

// detach drops the reference of a detached child, and of one that the deletion of its owner
// has orphaned. The fingerprint covers the reference all the same.
func (d *document) detach() {
	own, live := d.child.own, d.child.live
	d.setMark(marks.Detached, "")
	switch {
	case live != nil && own.orphaned(d.child.key, live), (live == nil || d.item.Detached) && own.orphaning(): // which its missing mark records
		d.wanted.Reference = nil
	case d.item.Detached, live != nil && own.detached(live) && own.owner.GetDeletionTimestamp() != nil:
		d.wanted.Reference = nil
		d.setMark(marks.Detached, "true")
	}
}

func (o *ownership) detached(v *store.Version) bool {
	return o.applier.marks.Get(v, marks.Detached) != ""
}

// orphaning reports whether the owner was deleted with the orphan policy. Its finalizer for
// that goes once the garbage collector has removed the references.
func (o *ownership) orphaning() bool {
	if o.owner.GetDeletionTimestamp() == nil {
		return false
	}
	if o.sawOrphan == nil {
		o.sawOrphan = new(o.anyOrphaned(o.applier.store.Owned(string(o.owner.GetUID()), o.applier.marks.OwnerName(o.owner))))
	}
	return *o.sawOrphan
}

func (o *ownership) anyOrphaned(children map[store.Key]*store.Version) bool {
	for key, v := range children {
		if o.orphaned(key, v) {
			return true
		}
	}
	return slices.Contains(o.owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// orphaned reports whether the owner is being deleted, and its child v has lost the reference to it.
func (o *ownership) orphaned(key store.Key, v *store.Version) bool {
	return o.owner.GetDeletionTimestamp() != nil && marks.CanRefer(o.owner, key.Namespace) && !metav1.IsControlledBy(v, o.owner) &&
		!o.detached(v) && !o.policy(v).keeps() && o.relation(key, v) == marks.Own &&
		labels.SelectorFromSet(o.applier.marks.LabelsFor(o.owner)).Matches(labels.Set(v.GetLabels()))
}
