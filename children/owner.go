package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

var (
	errOwnerDeleted = errors.New("its owner has been deleted")
	errStaleOwner   = errors.New("it waits, since its owner has changed after it was read")
)

// staleDelay is how long a cache gets to catch up, if the change requeues nobody.
const staleDelay = time.Second

// ownership says, for one call, what an object is to the owner. It asks the server
// about the owner at most once for each question.
type ownership struct {
	applier *Applier
	owner   client.Object

	alive   bool
	asked   bool  // whether the owner is current
	verdict error // the answer

	sawOrphan *bool // the answer of orphaning, once it is known
}

func (o *ownership) relation(key store.Key, obj client.Object) marks.Relation {
	return o.applier.marks.Relation(obj, key.Kind, o.owner)
}

func (o *ownership) policy(v *store.Version) PrunePolicy {
	return PrunePolicy(o.applier.marks.Get(v, marks.Prune))
}

// keptByHand reports whether somebody else has set a policy that keeps the child.
func (o *ownership) keptByHand(v *store.Version) bool {
	return o.policy(v).keeps() && !o.wrotePolicy(v)
}

func (o *ownership) wrotePolicy(v *store.Version) bool {
	return o.policy(v) != "" && fields.Entries(v.GetManagedFields()).Owns(o.applier.manager, "metadata", "annotations", o.applier.marks.Key(marks.Prune))
}

// generated reports whether the child was applied with Once. The release 6ccb1d5
// gave such a child the fingerprint of its marks alone.
func (o *ownership) generated(v *store.Version) bool {
	fingerprint := o.applier.marks.Get(v, marks.Fingerprint)
	if fingerprint == marks.Once || fingerprint == "" && o.applier.marks.Get(v, marks.Child) != "" { // or it may have been
		return true
	}
	m := o.applier.marks.For(o.owner, "", false)
	m.Reference = metav1.GetControllerOfNoCopy(v)
	if m.Reference != nil && o.applier.marks.Get(v, marks.Child) != "" { // it got that mark with a new fingerprint
		return false
	}
	if m.Reference == nil && marks.CanRefer(o.owner, v.GetNamespace()) {
		m = o.applier.marks.For(o.owner, "", true)
	}
	ofMarks, _ := intent.Hash(marked(&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{}}}, m).Object)
	return fingerprint == ofMarks
}

// requireAlive guards a write that would outlast a deleted owner: an adoption
// that undoes its orphaning, or a child that its clean-up has missed.
func (o *ownership) requireAlive(ctx context.Context) error {
	if o.alive {
		return nil
	}
	stored, err := readMetadata(ctx, o.applier.client, o.applier.marks.OwnerKind, client.ObjectKeyFromObject(o.owner))
	if err != nil {
		return err
	}
	if o.alive = stored.UID == o.owner.GetUID() && stored.DeletionTimestamp == nil; !o.alive {
		return errOwnerDeleted
	}
	return nil
}

// requireCurrent guards a deletion: a later version of the owner may want the child.
func (o *ownership) requireCurrent(ctx context.Context) error {
	if o.asked {
		return o.verdict
	}
	key := client.ObjectKeyFromObject(o.owner)
	stored, err := readMetadata(ctx, o.applier.client, o.applier.marks.OwnerKind, key)
	o.asked, o.verdict = true, err
	if err == nil && !o.applier.awaited.current(o.owner, stored) {
		o.verdict = errStaleOwner
		if stored.UID != "" {
			o.applier.watches.requeue(key, staleDelay)
		}
	}
	return o.verdict
}

// requireGone guards the adoption of an object that is marked as the child of other.
func (o *ownership) requireGone(ctx context.Context, other marks.Name) error {
	mapping, err := o.applier.client.RESTMapper().RESTMapping(other.Kind)
	if meta.IsNoMatchError(err) || other.Name == "" {
		return nil
	}
	stored := &metav1.PartialObjectMetadata{}
	if err == nil {
		stored, err = readMetadata(ctx, o.applier.client, mapping.GroupVersionKind, other.NamespacedName)
	}
	if err == nil && stored.UID != "" {
		err = errors.New("it still exists")
	}
	if err != nil {
		return fmt.Errorf("%w; it is marked as a child of %s: %w", ErrNameTaken, other, err)
	}
	return nil
}

// readMetadata returns an object without a UID if there is none of that name.
func readMetadata(ctx context.Context, c client.Client, kind schema.GroupVersionKind, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(kind)
	if err := c.Get(ctx, key, stored); err != nil && !apierror.Gone(err) {
		return nil, fmt.Errorf("read the owner: %w", apierror.Refused(err))
	}
	return stored, nil
}

// awaited has, for each owner that was too old for a deletion, the version that
// the server had then. That one is new enough if only the status has changed
// since. Otherwise nothing would be pruned of an owner whose status keeps changing.
type awaited struct {
	mu       sync.Mutex
	versions map[types.UID]string
}

// current reports whether owner, which the caller gave, may speak for stored.
func (a *awaited) current(owner, stored metav1.Object) bool {
	if owner.GetUID() != stored.GetUID() {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(owner.GetResourceVersion(), a.versions[owner.GetUID()])
	caughtUp := err == nil && order >= 0 && owner.GetGeneration() == stored.GetGeneration() && stored.GetDeletionTimestamp() == nil &&
		maps.Equal(owner.GetLabels(), stored.GetLabels()) && maps.Equal(owner.GetAnnotations(), stored.GetAnnotations())
	if caughtUp || owner.GetResourceVersion() == stored.GetResourceVersion() || owner.GetDeletionTimestamp() != nil {
		return true
	}
	a.versions[owner.GetUID()] = stored.GetResourceVersion()
	return false
}

// forget is for an owner that waits for no deletion.
func (a *awaited) forget(owner types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.versions, owner)
}

// expire frees the records of owners that went while they waited.
func (a *awaited) expire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.versions)
}
