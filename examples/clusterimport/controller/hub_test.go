package controller

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = 60 * time.Second, 20 * time.Millisecond

// hub is an API server for one test, and an administrator's view of it.
type hub struct {
	client.Client
	t      *testing.T
	server *testenv.Server
}

func newHub(t *testing.T) *hub {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	server := testenv.New(t)
	c, err := client.New(server.Config(), client.Options{Scheme: scheme})
	require.NoError(t, err)
	return &hub{Client: c, t: t, server: server}
}

func (h *hub) run(cfg *rest.Config, opts Options) (stop func()) {
	return testenv.Run(h.t, func(ctx context.Context) error { return Run(ctx, cfg, opts) })
}

func (h *hub) create(objs ...client.Object) {
	h.t.Helper()
	for _, obj := range objs {
		require.NoError(h.t, h.Create(h.t.Context(), obj))
	}
}

// createCluster waits for the operator to install the CRD.
func (h *hub) createCluster(name string) *v1alpha1.ManagedCluster {
	h.t.Helper()
	cluster := &v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ManagedClusterSpec{Server: "https://cluster.example.com"}}
	require.EventuallyWithT(h.t, func(c *assert.CollectT) { assert.NoError(c, h.Create(h.t.Context(), cluster)) }, deadline, tick)
	return cluster
}

// importCluster takes a new cluster all the way to Ready.
func (h *hub) importCluster(name string) *v1alpha1.ManagedCluster {
	h.t.Helper()
	h.create(namespace(name), tokenSecret(name, "token"), caSecret(name, "ca", certificate(h.t, time.Now().Add(time.Hour))))
	cluster := h.createCluster(name)
	h.awaitReady(cluster, "")
	return cluster
}

// awaitReady waits until cluster is Ready or, given a reason, is not for that reason.
func (h *hub) awaitReady(cluster *v1alpha1.ManagedCluster, reasonWhyNot string) {
	h.t.Helper()
	require.EventuallyWithT(h.t, func(c *assert.CollectT) {
		require.NoError(c, h.Get(h.t.Context(), client.ObjectKeyFromObject(cluster), cluster))
		ready := meta.FindStatusCondition(cluster.Status.Conditions, status.Ready)
		require.NotNil(c, ready)
		assert.Equal(c, reasonWhyNot == "", status.IsTrue(cluster, status.Ready), "%+v", ready)
		if reasonWhyNot != "" {
			assert.Equal(c, reasonWhyNot, ready.Reason)
		}
	}, deadline, tick)
}

func (h *hub) awaitGone(cluster *v1alpha1.ManagedCluster) {
	h.t.Helper()
	require.Eventually(h.t, func() bool {
		return apierrors.IsNotFound(h.Get(h.t.Context(), client.ObjectKeyFromObject(cluster), &v1alpha1.ManagedCluster{}))
	}, deadline, tick)
}

// connection returns nil if none is published.
func (h *hub) connection(cluster *v1alpha1.ManagedCluster) map[string]string {
	var connection corev1.ConfigMap
	assert.NoError(h.t, client.IgnoreNotFound(h.Get(h.t.Context(), connectionKey(cluster), &connection)))
	return connection.Data
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func tokenSecret(namespace, token string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1alpha1.TokenSecret},
		Data:       map[string][]byte{"token": []byte(token)},
	}
}

func caSecret(namespace, name, pem string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.CALabel: "true"}},
		Data:       map[string][]byte{"ca.crt": []byte(pem)},
	}
}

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
