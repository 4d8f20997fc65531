package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// Objects are the instances of a CRD, as one of its versions shows them.
type Objects struct {
	client  *Client
	live    *crd.Live
	version string
}

// Objects returns the instances of live.
func (c *Client) Objects(live *crd.Live, version string) Objects {
	own := *c
	own.converts = live.Spec.HasWebhook()
	return Objects{&own, live, version}
}

// NameOf is how messages name an object.
func NameOf(o metav1.Object) string { return path.Join(o.GetNamespace(), o.GetName()) }

func (s Objects) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.live.Spec.Group(), Version: s.version, Resource: s.live.Spec.Names().Plural}
}

func (s Objects) whole(namespace string) dynamic.ResourceInterface {
	return s.client.dynamic.Resource(s.resource()).Namespace(namespace)
}

func (s Objects) metadata(namespace string) metadata.ResourceInterface {
	return s.client.metadata.Resource(s.resource()).Namespace(namespace)
}

// Each visits every object, several at a time. It holds one page in memory.
func (s Objects) Each(ctx context.Context, visit func(*unstructured.Unstructured) error) error {
	return each(ctx, list[unstructured.Unstructured](ctx, s, asWhole, nil), visit)
}

// EachMetadata is [Objects.Each] for the metadata alone.
func (s Objects) EachMetadata(ctx context.Context, visit func(*metav1.PartialObjectMetadata) error) error {
	return each(ctx, list[metav1.PartialObjectMetadata](ctx, s, asMetadata, nil), visit)
}

// Get returns the object that has o's name, or nil if there is none.
func (s Objects) Get(ctx context.Context, o metav1.Object) (*unstructured.Unstructured, error) {
	got, err := get(ctx, s.client, s.whole(o.GetNamespace()), o.GetName())
	if err != nil && !apierror.Gone(err) {
		return nil, s.readError(err)
	}
	return got, nil
}

// SomeInstances names the first few objects of a CRD, with their finalizers. It
// returns "" if there are none.
func (c *Client) SomeInstances(ctx context.Context, live *crd.Live) (string, error) {
	served := live.Spec.Served()
	if !live.EverServed() {
		return "", nil
	}
	if len(served) == 0 {
		return "", fmt.Errorf("%w: no version is served; serve one, or go on unchecked with Force (--force)", ErrUninspectable)
	}
	s := c.Objects(live, served[0])
	got, err := send(ctx, s.client, func() (*metav1.PartialObjectMetadataList, error) {
		return s.metadata("").List(ctx, metav1.ListOptions{Limit: crd.SampleSize})
	})
	if err != nil {
		return "", s.readError(err)
	}
	names := make([]string, len(got.Items))
	for i, o := range got.Items {
		if names[i] = NameOf(&o); len(o.Finalizers) > 0 {
			names[i] += fmt.Sprintf(" (finalizers %s)", strings.Join(o.Finalizers, ", "))
		}
	}
	return crd.Sample(names, len(names)+int(ptr.Deref(got.RemainingItemCount, 0))), nil
}

func (s Objects) readError(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w; grant that in all namespaces, or go on unchecked with Force (--force)", ErrUninspectable, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("read the objects as %s: %w", s.version, ErrNotServed)
	case !s.client.converts:
	case errors.As(err, new(*apierrors.StatusError)) && apierror.Transient(err):
		return fmt.Errorf("read the objects as %s through %s (%w): %w", s.version, s.live.Spec.Webhook(), ErrWebhook, err)
	case errors.Is(err, context.DeadlineExceeded): // ours, which proves nothing about the webhook
		return fmt.Errorf("read the objects as %s through the conversion webhook %s: %w", s.version, s.live.Spec.Webhook(), err)
	}
	return fmt.Errorf("read the objects as %s: %w", s.version, err)
}
