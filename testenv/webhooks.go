package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/reconcilekit/reconcilekit/testenv/internal/webhooks"
)

// WebhookOptions returns the address and the certificate with which the
// operator must serve its admission and conversion webhooks. Pass them to
// webhook.NewServer, or to a program as flags.
//
// Call it for each start of the operator. The server's calls then wait until
// the operator listens, so a test need not. While no operator runs they fail,
// as in a cluster.
func (s *Server) WebhookOptions() webhook.Options { return s.gateway.Operator() }

func loadWebhooks(m *Manifests, gateway *webhooks.Gateway) (c webhooks.Configurations, err error) {
	docs, err := m.read()
	if err != nil {
		return c, err
	}
	gv := admissionv1.SchemeGroupVersion
	if c.Mutating, err = decode[admissionv1.MutatingWebhookConfiguration](docs, gv); err != nil {
		return c, err
	}
	if c.Validating, err = decode[admissionv1.ValidatingWebhookConfiguration](docs, gv); err != nil {
		return c, err
	}
	return c, gateway.Redirect(c)
}

// AdmitOptions says which requests [Admit] sees.
type AdmitOptions struct {
	// Operations are CREATE and UPDATE by default. A patch is one of the two.
	Operations []admissionv1.OperationType
	// Subresource is "status" for writes to the status. By default it sees
	// those to the main resource.
	Subresource string
}

// Admit registers a webhook of someone else's, such as a sidecar injector or a
// policy engine, until remove is called or the test ends. It is in effect when
// Admit returns.
//
// It sees the objects of the kind of like, and only those with its namespace
// and name if it has them. What admit changes in an object is stored. An error
// refuses the request: with its own code if it is an API error, or else as
// forbidden. For a deletion admit gets the stored object. Calls may be concurrent.
func Admit[T client.Object](tb testing.TB, s *Server, like T, admit func(T) error, opts AdmitOptions) (remove func()) {
	tb.Helper()
	gvk, err := s.client.GroupVersionKindFor(like)
	if err != nil {
		tb.Fatalf("put up a webhook: %v", err)
	}
	mapping, err := s.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		tb.Fatalf("put up a webhook: %v", err)
	}
	if len(opts.Operations) == 0 {
		opts.Operations = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	}
	var removed atomic.Bool // the server takes a moment to notice the deletion
	name := like.GetName()
	hook := s.gateway.Serve(func(_ context.Context, req admission.Request) admission.Response {
		if removed.Load() || name != "" && req.Name != name {
			return admission.Allowed("")
		}
		return review(req, admit)
	})
	hook.Rules = []admissionv1.RuleWithOperations{{Operations: opts.Operations, Rule: admissionv1.Rule{
		APIGroups: []string{gvk.Group}, APIVersions: []string{gvk.Version}, Resources: []string{path.Join(mapping.Resource.Resource, opts.Subresource)},
	}}}
	if ns := like.GetNamespace(); ns != "" {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns}}
	}
	config := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{GenerateName: "testenv-"}, Webhooks: []admissionv1.MutatingWebhook{hook}}
	if err := s.gateway.Install(tb.Context(), s.builtin, webhooks.Configurations{Mutating: []*admissionv1.MutatingWebhookConfiguration{config}}); err != nil {
		tb.Fatalf("put up a webhook: %v", err)
	}
	remove = sync.OnceFunc(func() {
		removed.Store(true)
		_ = s.builtin.Delete(context.Background(), config) // it admits everything now, and the server may have stopped
	})
	tb.Cleanup(remove)
	return remove
}

func review[T client.Object](req admission.Request, admit func(T) error) admission.Response {
	raw := req.Object.Raw
	if raw == nil {
		raw = req.OldObject.Raw
	}
	changed, err := edit(raw, admit)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		refusal := admission.Denied("")
		refusal.Result = status.ErrStatus.DeepCopy()
		return refusal
	}
	switch {
	case err != nil:
		return admission.Errored(http.StatusForbidden, err)
	case req.Object.Raw == nil:
		return admission.Allowed("")
	}
	return admission.PatchResponseFromRaw(raw, changed)
}

// edit returns raw with the changes of admit. Fields that T lacks stay.
func edit[T client.Object](raw []byte, admit func(T) error) ([]byte, error) {
	var obj T
	if err := kjson.Unmarshal(raw, &obj); err != nil {
		return nil, err
	}
	before, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	if err := admit(obj); err != nil {
		return nil, err
	}
	after, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(raw, patch)
}
