package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

const crdPath = "/apis/" + crd.APIVersion + "/customresourcedefinitions"

// Get returns nil if there is no such CRD.
func (c *Client) Get(ctx context.Context, name string) (*crd.Live, error) {
	live, err := send[crd.Live](ctx, c, &request{path: crdPath + "/" + name})
	if err != nil && !apierror.Gone(err) {
		return nil, fmt.Errorf("read: %w", err)
	}
	return live, nil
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
	return w.write(ctx, basis, w.put(basis, body))
}

// DryRun returns what Put would store, and its size as JSON. For a create, a
// CRD of that name which is terminating is no obstacle, and nothing is returned.
func (w *Writer) DryRun(ctx context.Context, basis *crd.Live, body jsonvalue.Object, terminating bool) (*crd.Live, int, error) {
	req := w.put(basis, body)
	req.params["dryRun"] = metav1.DryRunAll
	got, err := send[crd.Live](ctx, w.client, req)
	if terminating && apierrors.IsAlreadyExists(err) {
		return nil, 0, nil // validation comes first, and has passed
	}
	return got, req.replySize, w.explain(ctx, basis, err)
}

func (w *Writer) put(basis *crd.Live, body jsonvalue.Object) *request {
	req := &request{method: http.MethodPost, path: crdPath, body: body, params: map[string]string{"fieldValidation": metav1.FieldValidationStrict}}
	if basis != nil {
		req.method, req.path = http.MethodPut, crdPath+"/"+w.name
	}
	return req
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
	_, err = w.write(ctx, latest, &request{method: http.MethodPatch, path: crdPath + "/" + w.name + "/status", body: jsonvalue.Object{
		"metadata": jsonvalue.Object{"resourceVersion": latest.ResourceVersion},
		"status":   jsonvalue.Object{"storedVersions": []string{basis.Spec.Storage()}},
	}})
	return err
}

func (w *Writer) write(ctx context.Context, basis *crd.Live, req *request) (*crd.Live, error) {
	live, err := send[crd.Live](ctx, w.client, req)
	w.wrote = w.wrote || err == nil || req.unsure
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
		writeErr = apierrors.NewConflict(apiextensionsv1.Resource("customresourcedefinitions"), w.name, writeErr)
	}
	_, err := apierror.Explain(writeErr, basis, func() (*crd.Live, error) {
		return send[crd.Live](ctx, w.client, &request{path: crdPath + "/" + w.name})
	})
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
func (c *Client) Delete(ctx context.Context, live *crd.Live, dryRun bool) error {
	req := &request{method: http.MethodDelete, path: crdPath + "/" + live.Name, body: jsonvalue.Object{"preconditions": jsonvalue.Object{"uid": live.UID}}}
	if dryRun {
		req.body["dryRun"], req.params = []string{metav1.DryRunAll}, map[string]string{"dryRun": metav1.DryRunAll}
	}
	_, err := send[struct{}](ctx, c, req)
	return c.Writer(live.Name).explain(ctx, live, err)
}

// AwaitSchema waits until the server has taken up live's schemas, as far as can
// be told. Discovery does not show them. The server's cache, which feeds its
// request handler, is the nearest thing that can be waited for.
func (c *Client) AwaitSchema(ctx context.Context, live *crd.Live) error {
	_, err := send[struct{}](ctx, c, &request{path: crdPath + "/" + live.Name, params: map[string]string{"resourceVersion": live.ResourceVersion}})
	switch {
	case apierror.Gone(err):
		return ErrChanged
	case err != nil:
		return fmt.Errorf("read back: %w", err)
	}
	return nil
}
