package children

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// request sends the requests for one child, and keeps the store and live current.
type request struct {
	*pass
	target
	// live is the version that the next write is pinned to, or nil if there is none.
	live *store.Version
	// patched says that a patch has succeeded.
	patched bool
}

// staleError means that a write was planned from an old version. The current one
// has been read.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func isStale(err error) bool {
	_, stale := errors.AsType[staleError](err)
	return stale
}

// untilCurrent repeats step while it loses races.
func (*request) untilCurrent(ctx context.Context, step func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return retry.OnError(ctx, wait.Backoff{Steps: 6, Duration: time.Millisecond, Factor: 3, Jitter: 0.5}, isStale, step)
}

// send runs a request that decodes the child into its argument.
func (r *request) send(call func(client.Object) error, goneIf func(error) bool) (err error) {
	var gone error
	v, err := r.store.Request(r.key, func() (*store.Version, error) {
		obj := r.kind.newObject(r.key.NamespacedName)
		if err := call(obj); goneIf(err) {
			gone = err
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return r.version(r.kind, r.trim(obj)), nil
	})
	if err != nil {
		return err
	}
	r.live = v
	return gone
}

func (r *request) read(ctx context.Context) error {
	return r.send(func(obj client.Object) error { return r.client.Get(ctx, r.key.NamespacedName, obj) }, apierror.Gone)
}

// refresh is read, for which a missing child is no error.
func (r *request) refresh(ctx context.Context) error {
	if err := r.read(ctx); !apierror.Gone(err) {
		return err
	}
	return nil
}

func (r *request) patch(ctx context.Context, patchType types.PatchType, body []byte, opts ...client.PatchOption) error {
	err := r.send(func(obj client.Object) error {
		return r.client.Patch(ctx, obj, client.RawPatch(patchType, body), opts...)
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

// metadata is a merge patch of a child's metadata.
type metadata struct {
	ResourceVersion string                   `json:"resourceVersion"`
	Labels          map[string]string        `json:"labels,omitempty"`
	Annotations     map[string]*string       `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	ManagedFields   fields.Entries           `json:"managedFields,omitempty"`
}

// setMetadata patches the live version, and no other.
func (r *request) setMetadata(ctx context.Context, m metadata) error {
	m.ResourceVersion = r.live.GetResourceVersion()
	body, err := json.Marshal(map[string]metadata{"metadata": m})
	if err != nil {
		return err
	}
	return r.patch(ctx, types.MergePatchType, body)
}

// setMarks writes the marks, and nothing else.
func (r *request) setMarks(ctx context.Context, m marks.Marks) error {
	patch := metadata{Labels: m.Labels, Annotations: map[string]*string{}, OwnerReferences: new(m.Merged(r.live).OwnerReferences)}
	for key, value := range m.Annotations {
		patch.Annotations[key] = nil
		if value != "" {
			patch.Annotations[key] = &value
		}
	}
	return r.setMetadata(ctx, patch)
}

// contested reports whether a write has been repeated too often, and if so requeues
// the owner for when it is due.
func (r *request) contested(write string) bool {
	delay := r.repeats.delay(repeatKey{r.key, r.owner.GetUID()}, write, time.Now())
	if delay > 0 {
		r.watches.requeue(client.ObjectKeyFromObject(r.owner), delay)
	}
	return delay > 0
}

func entriesOf(v *store.Version) fields.Entries { return v.GetManagedFields() }

// delete deletes the live version, and no other.
func (r *request) delete(ctx context.Context, propagation metav1.DeletionPropagation) error {
	pin := client.Preconditions{UID: new(r.live.GetUID()), ResourceVersion: new(r.live.GetResourceVersion())}
	err := r.send(func(obj client.Object) error {
		return r.client.Delete(ctx, obj, pin, client.PropagationPolicy(propagation))
	}, func(err error) bool { return err == nil })
	return r.explain(ctx, err)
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
	if fields := refusal.Immutable(err); len(fields) > 0 && !creating {
		return &ImmutableError{Fields: fields, Err: refusal.Redacted(err)}
	}
	return refusal.Redacted(err)
}
