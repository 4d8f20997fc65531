package cluster

import (
	"context"
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

func crdResource() schema.GroupVersionResource {
	return apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
}

func (c *Client) crds() dynamic.ResourceInterface { return c.dynamic.Resource(crdResource()) }

// Get returns nil if there is no such CRD.
func (c *Client) Get(ctx context.Context, name string) (*crd.Live, error) {
	live, err := asLive(get(ctx, c, c.crds(), name))
	if err != nil && !apierror.Gone(err) {
		return nil, fmt.Errorf("read: %w", err)
	}
	return live, nil
}

func asLive(reply *unstructured.Unstructured, err error) (*crd.Live, error) {
	if err != nil {
		return nil, err
	}
	live := &crd.Live{}
	return live, runtime.DefaultUnstructuredConverter.FromUnstructured(reply.Object, live)
}

// Writer writes one CRD. Each write names the live CRD that it was planned
// from, which is nil for a create, and fails with [ErrChanged] on any other.
type Writer struct {
	client *Client
	name   string
	wrote  bool
}

// Writer returns a writer for the named CRD.
func (c *Client) Writer(name string) *Writer { return &Writer{client: c, name: name} }

// Wrote reports whether the server may have carried out one of the writes.
func (w *Writer) Wrote() bool { return w.wrote }

// Put creates or replaces the CRD. Server-side apply would leave the fields
// that only another manager has set.
func (w *Writer) Put(ctx context.Context, basis *crd.Live, body jsonvalue.Object) (*crd.Live, error) {
	return w.write(ctx, basis, func() (*unstructured.Unstructured, error) { return w.put(ctx, basis, body) })
}

// DryRun returns what Put would store, and its size as JSON. For a create, a
// CRD of that name which is terminating is no obstacle, and nothing is returned.
func (w *Writer) DryRun(ctx context.Context, basis *crd.Live, body jsonvalue.Object, terminating bool) (*crd.Live, int, error) {
	reply, err := send(ctx, w.client, func() (*unstructured.Unstructured, error) { return w.put(ctx, basis, body, metav1.DryRunAll) })
	if terminating && apierrors.IsAlreadyExists(err) {
		return nil, 0, nil // validation comes first, and has passed
	}
	if err != nil {
		return nil, 0, w.explain(ctx, basis, err)
	}
	data, err := reply.MarshalJSON()
	got, err := asLive(reply, err)
	return got, len(data), err
}

func (w *Writer) put(ctx context.Context, basis *crd.Live, body jsonvalue.Object, dryRun ...string) (*unstructured.Unstructured, error) {
	c, o := w.client, &unstructured.Unstructured{Object: body}
	if basis == nil {
		return c.crds().Create(ctx, o, metav1.CreateOptions{DryRun: dryRun, FieldManager: c.fieldManager, FieldValidation: metav1.FieldValidationStrict})
	}
	return c.crds().Update(ctx, o, metav1.UpdateOptions{DryRun: dryRun, FieldManager: c.fieldManager, FieldValidation: metav1.FieldValidationStrict})
}

// TrimStoredVersions leaves only the storage version in status.storedVersions,
// unless the spec has changed since basis: storage may have moved back and forth.
func (w *Writer) TrimStoredVersions(ctx context.Context, basis *crd.Live) error {
	latest, err := w.client.Get(ctx, w.name)
	if err != nil {
		return err
	}
	if !latest.HasSpecOf(basis) {
		return ErrChanged
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"storedVersions":[%q]}}`, latest.ResourceVersion, basis.Spec.Storage())
	_, err = w.write(ctx, latest, func() (*unstructured.Unstructured, error) {
		return w.client.crds().Patch(ctx, w.name, types.MergePatchType, patch, w.client.patchOptions(), "status")
	})
	return err
}

func (w *Writer) write(ctx context.Context, basis *crd.Live, request func() (*unstructured.Unstructured, error)) (*crd.Live, error) {
	live, err := send(ctx, w.client, func() (*crd.Live, error) {
		reply, err := request()
		w.wrote = w.wrote || err == nil || apierror.Transient(err)
		return asLive(reply, err)
	})
	if err != nil {
		return nil, fmt.Errorf("write: %w", w.explain(ctx, basis, err))
	}
	return live, nil
}

// explain tells a lost race from a refusal.
func (w *Writer) explain(ctx context.Context, basis *crd.Live, writeErr error) error {
	creates := basis == nil
	if creates {
		basis = &crd.Live{}
	}
	if apierrors.IsAlreadyExists(writeErr) && creates {
		writeErr = apierrors.NewConflict(crdResource().GroupResource(), w.name, writeErr)
	}
	_, err := apierror.Explain(writeErr, basis, func() (*crd.Live, error) { return asLive(get(ctx, w.client, w.client.crds(), w.name)) })
	switch {
	case creates && errors.Is(err, apierror.ErrGone):
		return apierror.Refused(writeErr)
	case overtaken(err):
		return fmt.Errorf("%w: %w", ErrChanged, apierror.Refused(writeErr))
	}
	return err
}

// overtaken reports whether a read has shown that another writer came first.
func overtaken(explained error) bool {
	return errors.Is(explained, apierror.ErrGone) || errors.Is(explained, apierror.ErrReplaced) || errors.Is(explained, apierror.ErrRaced)
}

// Delete asks for the deletion of live, or has the server only judge that. It
// is pinned to the UID, as a replacement has not been checked.
func (c *Client) Delete(ctx context.Context, live *crd.Live, dryRun ...string) error {
	_, err := send(ctx, c, func() (struct{}, error) {
		return struct{}{}, c.crds().Delete(ctx, live.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &live.UID}, DryRun: dryRun})
	})
	return c.Writer(live.Name).explain(ctx, live, err)
}

// AwaitSchema waits until the server has taken up live's schemas, as far as can
// be told. Discovery does not show them. The server's cache, which feeds its
// request handler, is the nearest thing that can be waited for.
func (c *Client) AwaitSchema(ctx context.Context, live *crd.Live) error {
	_, err := send(ctx, c, func() (*metav1.PartialObjectMetadata, error) {
		return c.metadata.Resource(crdResource()).Get(ctx, live.Name, metav1.GetOptions{ResourceVersion: live.ResourceVersion})
	})
	switch {
	case apierror.Gone(err):
		return ErrChanged
	case err != nil:
		return fmt.Errorf("read back: %w", err)
	}
	return nil
}
