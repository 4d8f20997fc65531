package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pageSize   = 250
	sampleSize = 5 // objects named in a message
)

type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// objectPath is the URL path of an object or, without a name, of them all.
func objectPath(s spec, version, namespace, name string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join("/apis", s.group(), version, namespace, s.names().plural, name)
}

func objectName(namespace, name string) string { return path.Join(namespace, name) }

// eachPage lists all objects of a CRD, and holds one page at a time.
func eachPage[T any](ctx context.Context, c *client, s spec, version, accept string, visit func([]T) error) error {
	for token := ""; ; {
		got, err := send[page[T]](ctx, c, &request{
			path: objectPath(s, version, "", ""), accept: accept,
			params: map[string]string{"limit": strconv.Itoa(pageSize), "continue": token},
		})
		// When the snapshot has expired, the server offers to go on in a newer one.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
			if next := status.Status().Continue; next != "" && next != token {
				token = next
				continue
			}
		}
		if err != nil {
			return listError(s, version, err)
		}
		if err := visit(got.Items); err != nil {
			return err
		}
		if token = got.Metadata.Continue; token == "" {
			return nil
		}
	}
}

// someInstances returns the first few objects of a CRD, and how many there are.
func (r *run) someInstances(ctx context.Context, live *liveCRD) ([]metav1.PartialObjectMetadata, int, error) {
	served := live.Spec.served()
	if !live.everServed() {
		return nil, 0, nil
	}
	if len(served) == 0 {
		return nil, 0, fmt.Errorf("%w: no version is served; serve one, or go on unchecked with Force (--force)", ErrUninspectable)
	}
	got, err := send[page[metav1.PartialObjectMetadata]](ctx, r.client, &request{
		path: objectPath(live.Spec, served[0], "", ""), accept: acceptMetadataList,
		params: map[string]string{"limit": strconv.Itoa(sampleSize)},
	})
	if err != nil {
		return nil, 0, listError(live.Spec, served[0], err)
	}
	total := len(got.Items)
	if more := got.Metadata.RemainingItemCount; more != nil {
		total += int(*more)
	}
	return got.Items, total, nil
}

func listError(s spec, version string, err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w; grant list in all namespaces, or go on unchecked with Force (--force)", ErrUninspectable, err)
	case s.hasWebhook() && apierrors.IsInternalError(err):
		return fmt.Errorf("list the objects as %s (is the conversion webhook up?): %w", version, err)
	}
	return fmt.Errorf("list the objects as %s: %w", version, staleIfRaced(err))
}
