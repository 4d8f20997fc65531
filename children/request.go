package children

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

// staleError means that a write was planned from an old version. The current one
// has been read.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func isStale(err error) bool {
	_, stale := errors.AsType[staleError](err)
	return stale
}

// metadata is a merge patch of a child's metadata.
type metadata struct {
	ResourceVersion string                   `json:"resourceVersion"`
	Labels          map[string]string        `json:"labels,omitempty"`
	Annotations     map[string]*string       `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	ManagedFields   fields.Entries           `json:"managedFields,omitempty"`
}

// request sends the requests for one child, and keeps the store and live current.
type request struct {
	target
	applier *Applier
	own     *ownership
	plan    bool
	// live is the version that the next write is pinned to, or nil if there is none.
	live *store.Version
	// patched says that a patch has succeeded.
	patched bool
	// mayNotBlock says that the server has refused a blocking reference for this child.
	mayNotBlock bool
}

// untilCurrent repeats step while it loses races.
func (r *request) untilCurrent(ctx context.Context, step func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return retry.OnError(ctx, wait.Backoff{Steps: 6, Duration: time.Millisecond, Factor: 3, Jitter: 0.5}, isStale, func() error {
		err := step()
		if r.refusesBlocking(err) {
			return staleError{err}
		}
		return err
	})
}

// send runs a request that decodes the child into its argument.
func (r *request) send(call func(client.Object) error, goneIf func(error) bool) (err error) {
	var gone error
	v, err := r.applier.store.Request(r.key, r.plan, func() (*store.Version, error) {
		obj := r.kind.newObject(r.key.NamespacedName)
		if err := call(obj); goneIf(err) {
			gone = err
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return r.applier.versions.of(r.kind, r.applier.versions.trim(obj)), nil
	})
	if err != nil {
		return err
	}
	r.live = v
	return gone
}

func (r *request) read(ctx context.Context) error {
	return r.send(func(obj client.Object) error { return r.applier.client.Get(ctx, r.key.NamespacedName, obj) }, apierror.Gone)
}

// refresh is read, for which a missing child is no error.
func (r *request) refresh(ctx context.Context) error {
	if err := r.read(ctx); !apierror.Gone(err) {
		return err
	}
	return nil
}

// contents returns the whole child, which takes a read if only its metadata is
// cached. If that gets a later version, the write that follows loses its race.
func (r *request) contents(ctx context.Context) (map[string]any, error) {
	if _, partial := r.live.Object.(*metav1.PartialObjectMetadata); !partial {
		return intent.Contents(r.live.Object)
	}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(r.kind.gvk)
	err := r.applier.client.Get(ctx, r.key.NamespacedName, stored)
	if apierror.Gone(err) {
		return nil, cmp.Or(r.refresh(ctx), error(staleError{apierror.Refused(err)}))
	}
	return stored.Object, apierror.Refused(err)
}

func (r *request) entries() fields.Entries { return r.live.GetManagedFields() }

func (r *request) patch(ctx context.Context, patchType types.PatchType, body []byte, opts ...client.PatchOption) error {
	err := r.send(func(obj client.Object) error {
		return r.applier.client.Patch(ctx, obj, client.RawPatch(patchType, body), opts...)
	}, func(error) bool { return false })
	r.patched = r.patched || err == nil
	return r.explain(ctx, err)
}

func (r *request) applyDoc(ctx context.Context, doc *unstructured.Unstructured) error {
	body, err := intent.Body(doc)
	if err != nil {
		return err
	}
	return r.patch(ctx, types.ApplyPatchType, body, client.ForceOwnership)
}

// tryPatch patches in a dry run, and returns what would be stored.
func (r *request) tryPatch(ctx context.Context, patchType types.PatchType, body []byte, opts ...client.PatchOption) (*unstructured.Unstructured, error) {
	tried := &unstructured.Unstructured{}
	tried.SetGroupVersionKind(r.kind.gvk)
	tried.SetNamespace(r.key.Namespace)
	tried.SetName(r.key.Name)
	err := r.applier.client.Patch(ctx, tried, client.RawPatch(patchType, body), append(opts, client.DryRunAll)...)
	return tried, orImmutable(r.explain(ctx, err))
}

// mergePatch is for the live version, and no other. Data is that of a Secret.
func (r *request) mergePatch(m metadata, data map[string][]byte) []byte {
	m.ResourceVersion = r.live.GetResourceVersion()
	body, _ := json.Marshal(struct { // all of it has JSON
		Metadata metadata          `json:"metadata"`
		Data     map[string][]byte `json:"data,omitempty"`
	}{m, data})
	return body
}

func (r *request) setMetadata(ctx context.Context, m metadata) error {
	return r.patch(ctx, types.MergePatchType, r.mergePatch(m, nil))
}

// setMarks writes the marks, and nothing else.
func (r *request) setMarks(ctx context.Context, m marks.Marks) error {
	return r.patch(ctx, types.MergePatchType, r.marksPatch(m, nil))
}

func (r *request) marksPatch(m marks.Marks, data map[string][]byte) []byte {
	patch := metadata{Labels: m.Labels, Annotations: map[string]*string{}, OwnerReferences: new(m.Merged(r.live).OwnerReferences)}
	for key, value := range m.Annotations {
		patch.Annotations[key] = nil
		if value != "" {
			patch.Annotations[key] = &value
		}
	}
	return r.mergePatch(patch, data)
}

func (r *request) setEntries(ctx context.Context, entries fields.Entries) error {
	if entries.Equal(r.entries()) {
		return nil
	}
	if len(entries) == 0 {
		entries = fields.Entries{{}} // the server ignores an empty list
	}
	return r.setMetadata(ctx, metadata{ManagedFields: entries})
}

// release removes the owner reference of a child that is to be kept or detached, so that
// the garbage collector leaves it. Listed is nil if the child has left the list.
func (r *request) release(ctx context.Context, listed *item) error {
	if r.live == nil || r.plan || !marks.Refers(r.live, r.own.owner.GetUID()) {
		return nil
	}
	m := marks.Marks{OwnerUID: r.own.owner.GetUID()}
	switch {
	case listed == nil && r.own.policy(r.live).keeps(), r.own.keptByHand(r.live):
		m.Annotations = map[string]string{}
	case listed != nil && listed.Prune == PruneNever:
		m.Annotations = map[string]string{r.applier.marks.Key(marks.Prune): string(PruneNever)}
	case listed != nil && listed.Detached:
		m.Annotations = map[string]string{r.applier.marks.Key(marks.Detached): "true"}
	default:
		return r.renewReference(ctx)
	}
	if r.own.relation(r.key, r.live) < marks.Likely {
		return nil
	}
	// Without the reference, only these say whose it is.
	m.Annotations[r.applier.marks.Key(marks.Owner)], m.Annotations[r.applier.marks.Key(marks.Child)] = r.applier.marks.OwnerName(r.own.owner), r.key.String()
	return r.setMarks(ctx, m)
}

// prune deletes the live version if it may. The action is empty if that is no child.
func (r *request) prune(ctx context.Context, may func(store.Key, *store.Version) bool) (Action, error) {
	const deletion = "deletion" // in place of what is applied
	switch {
	case r.live == nil || r.own.relation(r.key, r.live) != marks.Own:
		return "", nil
	case !may(r.key, r.live):
		return Kept, r.release(ctx, nil)
	case r.live.GetDeletionTimestamp() != nil:
		return Waiting, nil
	case r.plan:
		return Pruned, nil
	case r.contested(deletion):
		return Failed, fmt.Errorf("%w: it is created again and again, with our marks", ErrContested)
	}
	if err := r.own.requireCurrent(ctx); err != nil {
		return Failed, err
	}
	propagation := metav1.DeletePropagationBackground // by default a Job would leave its Pods
	if slices.Contains(r.own.owner.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		propagation = metav1.DeletePropagationForeground
	}
	mayLinger := len(r.live.GetFinalizers()) > 0 || propagation == metav1.DeletePropagationForeground || holdsStorage(r.key.Kind) || r.key.Kind.String() == "Pod"
	if err := r.delete(ctx, propagation); err != nil {
		return Failed, fmt.Errorf("delete it: %w", err)
	}
	r.wrote(deletion)
	if mayLinger {
		return Pruned, r.refresh(ctx)
	}
	return Pruned, nil
}

// delete deletes the live version, and no other.
func (r *request) delete(ctx context.Context, propagation metav1.DeletionPropagation) error {
	pin := client.Preconditions{UID: new(r.live.GetUID()), ResourceVersion: new(r.live.GetResourceVersion())}
	err := r.send(func(obj client.Object) error {
		return r.applier.client.Delete(ctx, obj, pin, client.PropagationPolicy(propagation))
	}, func(err error) bool { return err == nil })
	return r.explain(ctx, err)
}

// contested reports whether a write has been repeated too often, and if so requeues
// the owner for when it is due.
func (r *request) contested(write string) bool {
	delay := r.applier.repeats.delay(repeatKey{r.key, r.own.owner.GetUID()}, write, time.Now())
	if delay > 0 {
		r.applier.watches.requeue(client.ObjectKeyFromObject(r.own.owner), delay)
	}
	return delay > 0
}

// wrote counts a write for contested.
func (r *request) wrote(write string) {
	r.applier.repeats.wrote(repeatKey{r.key, r.own.owner.GetUID()}, write, time.Now())
}

// explain returns what the error of a write means, which may take a read.
func (r *request) explain(ctx context.Context, writeErr error) error {
	if writeErr == nil {
		return nil
	}
	var basis metav1.Object = &metav1.ObjectMeta{}
	creating := r.live == nil
	if !creating {
		basis = r.live
	}
	_, err := apierror.Explain(writeErr, basis, func() (*store.Version, error) {
		err := r.read(ctx)
		return r.live, err
	})
	switch {
	case errors.Is(err, apierror.ErrGone) && creating && !apierrors.IsConflict(writeErr):
		return apierror.Refused(writeErr)
	case errors.Is(err, apierror.ErrGone), errors.Is(err, apierror.ErrReplaced), errors.Is(err, apierror.ErrRaced):
		return staleError{apierror.Refused(writeErr)}
	case refusal.Malformed(err):
		return fmt.Errorf("%w: %w", ErrInvalid, refusal.Redacted(err))
	}
	return refusal.Redacted(err)
}
