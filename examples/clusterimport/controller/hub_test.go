package controller

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = 60 * time.Second, 20 * time.Millisecond

var shared *testenv.Server

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if !runAsChild() {
		testenv.Main(m, &shared, testenv.Options{CRDs: testenv.FS(config.CRDs), Scheme: newScheme(), Controllers: testenv.NoControllers})
	}
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

// hub is one test's part of a server: the clusters whose names start with its id,
// and whose label "test" makes them a shard. Its methods take names without the id.
type hub struct {
	client.Client
	t      *testing.T
	server *testenv.Server
	id     string
}

func newHub(t *testing.T, server *testenv.Server) *hub {
	return &hub{Client: server.Client(), t: t, server: server, id: server.Namespace(t)}
}

func (h *hub) shard(flags app.Flags) app.Flags {
	flags.WatchLabelSelector = "test=" + h.id
	return flags
}

func (h *hub) run(cfg *rest.Config, flags app.Flags) (stop func()) {
	return testenv.Run(h.t, func(ctx context.Context) error { return Run(ctx, cfg, h.shard(flags)) })
}

func (h *hub) cluster(name string) *v1alpha1.ManagedCluster {
	return &v1alpha1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: h.id + "-" + name, Labels: map[string]string{"test": h.id}},
		Spec:       v1alpha1.ManagedClusterSpec{Server: "https://cluster.example.com"},
	}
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
	cluster := h.cluster(name)
	require.EventuallyWithT(h.t, func(c *assert.CollectT) { assert.NoError(c, h.Create(h.t.Context(), cluster)) }, deadline, tick)
	return cluster
}

// importCluster takes a new cluster all the way to Ready.
func (h *hub) importCluster(name string) *v1alpha1.ManagedCluster {
	h.t.Helper()
	ns := h.cluster(name).Name
	h.create(namespace(ns), tokenSecret(ns, "token"), caSecret(ns, "ca", certificate(h.t, time.Now().Add(time.Hour))))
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

// connection returns nil if none is published.
func (h *hub) connection(cluster *v1alpha1.ManagedCluster) map[string]string {
	var connection corev1.ConfigMap
	assert.NoError(h.t, client.IgnoreNotFound(h.Get(h.t.Context(), connectionKey(cluster), &connection)))
	return connection.Data
}

// connectionOf is a ConfigMap with the name of the cluster's connection, which the operator did not write.
func connectionOf(cluster *v1alpha1.ManagedCluster) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: v1alpha1.ConnectionConfigMap},
		Data:       map[string]string{"server": "https://other.example.com"},
	}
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
