package cluster

import (
	"context"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MayTrimStoredVersions fails if a dry run of that write is forbidden.
func (w *Writer) MayTrimStoredVersions(ctx context.Context) error {
	_, err := send(ctx, w.client, func() (*metav1.PartialObjectMetadata, error) {
		return w.client.metadata.Resource(crdResource()).Patch(ctx, w.name, types.MergePatchType, []byte("{}"), w.client.patchOptions(metav1.DryRunAll), "status")
	})
	return forbidden("patch customresourcedefinitions/status", err)
}

// MayRewrite fails if a read of one of the objects, or a dry run of its rewrite,
// is forbidden. Any other refusal may end with the new spec.
func (s Objects) MayRewrite(ctx context.Context, objects map[string]*metav1.PartialObjectMetadata) error {
	all := func(yield func(*metav1.PartialObjectMetadata, error) bool) {
		maps.Values(objects)(func(o *metav1.PartialObjectMetadata) bool { return yield(o, nil) })
	}
	return each(ctx, all, func(o *metav1.PartialObjectMetadata) error {
		if _, err := s.tryRewrite(ctx, o); apierrors.IsForbidden(err) {
			return s.Forbidden("patch", err)
		}
		_, err := get(ctx, s.client, s.metadata(o.Namespace), o.Name)
		return s.Forbidden("get", err)
	})
}

// Forbidden returns [ErrForbidden] if err is a 403, and otherwise nil.
func (s Objects) Forbidden(verb string, err error) error {
	return forbidden(verb+" "+s.live.Name+" in all namespaces", err)
}

func forbidden(right string, err error) error {
	if !apierrors.IsForbidden(err) {
		return nil
	}
	return fmt.Errorf("%w: removing a version needs to %s; grant that: %w", ErrForbidden, right, err)
}
