package controller

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/mirror/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type values = map[string]string

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// intercept shows each request to before, and answers it with the HTTP status
// that before returns, unless that is 0.
func intercept(cfg *rest.Config, before func(*http.Request) int) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if code := before(req); code != 0 {
				return &http.Response{StatusCode: code, Request: req, Body: http.NoBody}, nil
			}
			return next.RoundTrip(req)
		})
	})
	return cfg
}

func TestALifeCostsThreeWritesAndCachesNoSecretData(t *testing.T) {
	c := newCluster(t)
	cfg, counter := testenv.Count(intercept(c.server.Config(), func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, "/secrets") && req.URL.Query().Has("watch") {
			assert.Contains(t, req.Header.Get("Accept"), "as=PartialObjectMetadata")
		}
		return 0
	}))
	stop := c.run(cfg, Options{})
	c.create(mirror("a", "b"))
	m := c.await("Copied", values{"a": "one", "b": "one"})
	require.Equal(t, []string{"a", "b"}, m.Status.Namespaces)

	require.NoError(t, c.Update(t.Context(), secret("default", "two")))
	c.await("Copied", values{"a": "two", "b": "two"})
	require.NoError(t, c.Delete(t.Context(), m))
	c.await("", values{})
	stop()
	require.Len(t, counter.Requests().For("mirrors").Writes(), 3)
	require.Len(t, counter.Requests().For("secrets").Writes(), 6)
}

func TestCopiesFollowTheSourceTheSpecAndTheNamespaces(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.run(c.server.Config(), Options{})
	c.create(mirror("a", "late"))
	c.await("NotAccepted", values{"a": "one"})
	c.create(namespace("late", "true"))
	c.await("Copied", values{"a": "one", "late": "one"})

	c.patch(secret("a", ""), `{"data":{"k":"eA=="},"immutable":true}`)
	require.NoError(t, c.Delete(ctx, secret("late", "")))
	c.await("Copied", values{"a": "one", "late": "one"})

	c.patch(namespace("late", ""), `{"metadata":{"labels":{"mirror.example.com/accept":null}}}`)
	c.await("NotAccepted", values{"a": "one"})
	c.patch(mirror(), `{"spec":{"namespaces":["b"]}}`)
	c.await("Copied", values{"b": "one"})

	require.NoError(t, c.Delete(ctx, secret("default", "")))
	c.await("SourceMissing", values{"b": "one"})
	retyped := secret("default", "two")
	retyped.Type = "example.com/other"
	c.create(retyped)
	c.await("Copied", values{"b": "two"})

	c.patch(mirror(), `{"spec":{"namespaces":["default"]}}`)
	c.await("InvalidSpec", values{"b": "two"})
	c.patch(mirror(), `{"spec":{"secretName":"another","namespaces":["b"]}}`)
	c.await("SourceMissing", values{})
}

func TestASecretThatItDidNotMakeIsNeverTouched(t *testing.T) {
	c := newCluster(t)
	c.create(secret("a", "theirs"))
	c.run(c.server.Config(), Options{})
	c.create(mirror("a", "b"))
	c.await("NameTaken", values{"a": "theirs", "b": "one"})
	require.NoError(t, c.Delete(t.Context(), mirror()))
	c.await("", values{"a": "theirs"})
}

func TestACopyThatCannotBeDeletedHoldsUpNoOther(t *testing.T) {
	c := newCluster(t)
	c.run(intercept(c.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodDelete {
			return http.StatusForbidden
		}
		return 0
	}), Options{})
	c.create(mirror("a"))
	c.await("Copied", values{"a": "one"})
	c.patch(mirror(), `{"spec":{"namespaces":["b"]}}`)
	c.await("Failed", values{"a": "one", "b": "one"})
}

func TestAFailedDeleteIsRetriedThoughTheNewSourceIsRefused(t *testing.T) {
	c := newCluster(t)
	var allowed atomic.Bool
	c.run(intercept(c.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodDelete && !allowed.Load() {
			return http.StatusForbidden
		}
		return 0
	}), Options{})
	refused := secret("default", "two")
	refused.Name, refused.Type, refused.Annotations = "refused", corev1.SecretTypeServiceAccountToken, values{corev1.ServiceAccountNameKey: "a"}
	c.create(refused, mirror("a"))
	c.await("Copied", values{"a": "one"})
	c.patch(mirror(), `{"spec":{"secretName":"refused"}}`)
	c.await("Failed", values{"a": "one"})
	allowed.Store(true)
	c.await("UnsupportedType", values{})
}

func TestAnnotationsPauseRequestAndOrphan(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.run(c.server.Config(), Options{})
	c.create(mirror("a"))
	m := c.await("Copied", values{"a": "one"})

	c.patch(mirror(), `{"metadata":{"annotations":{"mirror.example.com/paused":"true","mirror.example.com/reconcile":"now"}},"spec":{"namespaces":["b"]}}`)
	c.eventually(func(t *assert.CollectT) {
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(m), m))
		require.True(t, status.IsTrue(m, status.Paused))
	})
	require.Empty(t, c.await("Copied", values{"a": "one"}).Status.LastHandledReconcile)

	c.patch(mirror(), `{"metadata":{"annotations":{"mirror.example.com/paused":null,"mirror.example.com/orphan":"true"}}}`)
	c.eventually(func(t *assert.CollectT) {
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(m), m))
		require.Equal(t, "now", m.Status.LastHandledReconcile)
	})
	require.NoError(t, c.Delete(ctx, m))
	c.await("", values{"b": "one"})
}

// tamper edits the CRD, and waits until the guard has restored it.
func (c *cluster) tamper() {
	c.t.Helper()
	patch := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`))
	require.NoError(c.t, c.Patch(c.t.Context(), crd(), patch))
	c.eventually(func(t *assert.CollectT) {
		live := crd()
		require.NoError(t, c.Get(c.t.Context(), client.ObjectKeyFromObject(live), live))
		require.NotEmpty(t, live.Spec.Versions[0].AdditionalPrinterColumns)
	})
}

func TestItWorksAgainAfterItsCRDWasEditedOrDeleted(t *testing.T) {
	c := newCluster(t)
	c.run(c.server.Config(), Options{})
	c.create(mirror("a"))
	c.await("Copied", values{"a": "one"})
	c.tamper()

	set, err := crdinstall.Load(config.CRDs)
	require.NoError(t, err)
	installer, err := crdinstall.New(c.server.Config(), crdinstall.Options{Force: true})
	require.NoError(t, err)
	_, err = installer.Delete(t.Context(), set)
	require.NoError(t, err)
	c.await("", values{}) // the server deleted the Mirror, and Cleanup ran
	c.create(mirror("b"))
	c.await("Copied", values{"b": "one"})
}

// A hook is a plain function, so its decisions can be tested without a server.
func TestAServiceAccountTokenIsRefused(t *testing.T) {
	source := secret("default", "one")
	source.Type = corev1.SecretTypeServiceAccountToken
	c := fake.NewClientBuilder().WithObjects(source, namespace("a", "true")).Build()
	result, err := reconciler{client: c, live: c}.apply(t.Context(), mirror("a"))
	require.ErrorContains(t, err, "cannot be copied")
	require.Equal(t, "UnsupportedType", result.Reason)
}

func TestTheCacheDropsWhatKubectlApplyLeavesInAnAnnotation(t *testing.T) {
	s := secret("default", "one")
	s.Annotations = values{corev1.LastAppliedConfigAnnotation: `{"data":{"k":"b25l"}}`}
	_, err := dropAnnotations(s)
	require.NoError(t, err)
	require.Empty(t, s.Annotations)
}
