package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

const (
	pageSize = 250

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Objects are the instances of a CRD, as one of its versions shows them.
type Objects struct {
	client  *Client
	live    *crd.Live
	version string
}

// Objects returns the instances of live.
func (c *Client) Objects(live *crd.Live, version string) Objects { return Objects{c, live, version} }

// NameOf is how messages name an object.
func NameOf(o metav1.Object) string { return path.Join(o.GetNamespace(), o.GetName()) }

// path is the URL path of an object or, without a name, of them all.
func (s Objects) path(namespace, name string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join("/apis", s.live.Spec.Group(), s.version, namespace, s.live.Spec.Names().Plural, name)
}

type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// Each visits every object, several at a time. It holds one page in memory.
func (s Objects) Each(ctx context.Context, visit func(*unstructured.Unstructured) error) error {
	return each(ctx, s, "", nil, func(o *jsonvalue.Object) error { return visit(&unstructured.Unstructured{Object: *o}) })
}

// EachMetadata is [Objects.Each] for the metadata alone.
func (s Objects) EachMetadata(ctx context.Context, visit func(*metav1.PartialObjectMetadata) error) error {
	return each(ctx, s, acceptMetadataList, nil, visit)
}

// each calls approve, if there is one, between reading a page and visiting it.
func each[T any](ctx context.Context, s Objects, accept string, approve func(context.Context) error, visit func(*T) error) error {
	for token := ""; ; {
		got, err := send[page[T]](ctx, s.client, &request{
			path: s.path("", ""), accept: accept,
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
			return s.readError(err)
		}
		if approve != nil && len(got.Items) > 0 {
			if err := approve(ctx); err != nil {
				return err
			}
		}
		if err := visitAll(ctx, got.Items, visit); err != nil {
			return err
		}
		if token = got.Metadata.Continue; token == "" {
			return nil
		}
	}
}

// visitAll goes on after a failure until it has a few, so that one message
// names several objects.
func visitAll[T any](ctx context.Context, items []T, visit func(*T) error) error {
	var failures atomic.Int64
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, MaxInFlight, len(items), func(i int) {
		if failures.Load() >= crd.SampleSize {
			return
		}
		if errs[i] = visit(&items[i]); errs[i] != nil {
			failures.Add(1)
		}
	})
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

// Get returns the object that has o's name, or nil if there is none.
func (s Objects) Get(ctx context.Context, o metav1.Object) (*unstructured.Unstructured, error) {
	got, err := send[unstructured.Unstructured](ctx, s.client, &request{path: s.path(o.GetNamespace(), o.GetName())})
	if err != nil && !apierror.Gone(err) {
		return nil, s.readError(err)
	}
	return got, nil
}

// SomeInstances returns the first few objects of a CRD, and how many there are.
func (c *Client) SomeInstances(ctx context.Context, live *crd.Live) ([]metav1.PartialObjectMetadata, int, error) {
	served := live.Spec.Served()
	if !live.EverServed() {
		return nil, 0, nil
	}
	if len(served) == 0 {
		return nil, 0, fmt.Errorf("%w: no version is served; serve one, or go on unchecked with Force (--force)", ErrUninspectable)
	}
	s := c.Objects(live, served[0])
	got, err := send[page[metav1.PartialObjectMetadata]](ctx, c, &request{
		path: s.path("", ""), accept: acceptMetadataList, params: map[string]string{"limit": strconv.Itoa(crd.SampleSize)},
	})
	if err != nil {
		return nil, 0, s.readError(err)
	}
	total := len(got.Items)
	if more := got.Metadata.RemainingItemCount; more != nil {
		total += int(*more)
	}
	return got.Items, total, nil
}

func (s Objects) readError(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w; grant that in all namespaces, or go on unchecked with Force (--force)", ErrUninspectable, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("read the objects as %s: %w", s.version, ErrNotServed)
	case s.live.Spec.HasWebhook() && errors.As(err, new(*apierrors.StatusError)) && apierror.Transient(err):
		return fmt.Errorf("read the objects as %s (%w): %w", s.version, ErrWebhook, err)
	}
	return fmt.Errorf("read the objects as %s: %w", s.version, err)
}
