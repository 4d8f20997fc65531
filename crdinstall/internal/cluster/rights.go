package cluster

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// MayTrimStoredVersions fails if a dry run of that write is forbidden.
func (w *Writer) MayTrimStoredVersions(ctx context.Context) error {
	_, err := send[struct{}](ctx, w.client, &request{
		method: http.MethodPatch, path: crdPath + "/" + w.name + "/status", accept: acceptMetadata,
		body: jsonvalue.Object{}, params: map[string]string{"dryRun": metav1.DryRunAll},
	})
	return forbidden("patch customresourcedefinitions/status", err)
}

// MayRewrite fails if a read of one of the objects, or a dry run of its rewrite,
// is forbidden. Any other refusal may end with the new spec.
func (s Objects) MayRewrite(ctx context.Context, objects []metav1.ObjectMeta) error {
	return visitAll(ctx, objects, func(o *metav1.ObjectMeta) error {
		req := s.touch(o, nil)
		req.accept, req.params = acceptMetadata, map[string]string{"dryRun": metav1.DryRunAll}
		if _, err := send[struct{}](ctx, s.client, req); apierrors.IsForbidden(err) {
			return s.Forbidden("patch", err)
		}
		_, err := send[struct{}](ctx, s.client, &request{path: req.path, accept: acceptMetadata})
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
