package hold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// write is a patch of ours, from one resourceVersion to another.
type write struct {
	from string
	done chan struct{}
	to   string // set before done is closed, unless the patch failed
}

func (h *Holder) object(ref handler.Ref) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	obj.SetGroupVersionKind(ref.Kind.WithVersion(h.Kinds[ref.Kind].Version))
	return obj
}

// read gets the metadata of a locked object from the server.
func (h *Holder) read(ctx context.Context, ref handler.Ref) (*version, error) {
	ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
	defer cancel()
	obj := h.object(ref)
	namespaced, err := h.Client.IsObjectNamespaced(obj)
	// The names are a user's, and no object may be able to have them.
	possible := namespaced == (ref.Namespace != "") && len(rest.IsValidPathSegmentName(ref.Namespace))+len(rest.IsValidPathSegmentName(ref.Name)) == 0
	if err == nil && possible {
		err = h.Live.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	}
	absent := h.Kinds[ref.Kind].Optional && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err))
	if err != nil && !absent && !apierror.Gone(err) {
		return nil, err
	}
	h.record(ref, obj)
	seen := versionOf(obj)
	seen.Annotations = map[string]string{h.Finalizer: obj.Annotations[h.Finalizer]} // which a watch does not keep
	return seen, nil
}

// write sets the finalizers and the fence of a locked object, if it is still at the version
// seen. If it is not, write returns the present version beside apierror.ErrRaced.
func (h *Holder) write(ctx context.Context, name string, ref handler.Ref, seen *version, finalizers []string, fence *string) (now *version, err error) {
	ctx, end := h.Observe(ctx, name)
	err = h.patch(ctx, ref, seen, finalizers, fence)
	if apierror.Ambiguous(err) {
		refusal := apierror.Refused(err)
		now, err = h.read(ctx, ref)
		if err == nil && now.ResourceVersion != seen.ResourceVersion {
			end(nil)
			return now, fmt.Errorf("%w: %w", apierror.ErrRaced, refusal)
		}
		err = errors.Join(refusal, err)
	}
	end(err)
	return now, err
}

func (h *Holder) patch(ctx context.Context, ref handler.Ref, seen *version, finalizers []string, fence *string) error {
	var body struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Finalizers      []string           `json:"finalizers"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	m := &body.Metadata
	m.ResourceVersion, m.Finalizers, m.Annotations = seen.ResourceVersion, finalizers, map[string]*string{h.Finalizer: fence}
	for _, former := range h.FormerFinalizers {
		m.Annotations[former] = nil
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}

	w := &write{from: seen.ResourceVersion, done: make(chan struct{})}
	defer close(w.done)
	h.mu.Lock()
	h.entries[ref].written = w
	h.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
	defer cancel()
	reply := h.object(ref)
	// A strict server would quote the whole object for one unknown field.
	err = h.Client.Patch(ctx, reply, client.RawPatch(types.MergePatchType, data), client.FieldValidation(metav1.FieldValidationWarn))
	if err != nil {
		return err
	}
	w.to = reply.ResourceVersion
	if !slices.ContainsFunc(finalizers, h.isOurs) {
		return nil // the reply may still show the last finalizer of an object that has gone
	}
	if !h.isHeld(reply) {
		return fmt.Errorf("the server did not store finalizer %s; look for a webhook that removes it", h.Finalizer)
	}
	h.record(ref, reply)
	return nil
}
