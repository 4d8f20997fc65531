package controller

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/mirror/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	deadline, tick = 60 * time.Second, 20 * time.Millisecond

	home = "home" // the namespace of the Mirror and its source
)

var shared *testenv.Server

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m, &shared, testenv.Options{CRDs: testenv.FS(config.CRDs), Scheme: newScheme(), Controllers: testenv.NoControllers})
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

// cluster is one test's part of a server: the namespaces that start with its id,
// and the shard of the objects whose label "test" is its id. Its methods take
// namespaces without the id.
type cluster struct {
	client.Client
	t      *testing.T
	server *testenv.Server
	id     string
}

// newCluster has the Secret home/token, and the accepting namespaces a and b.
func newCluster(t *testing.T, server *testenv.Server) *cluster {
	c := &cluster{Client: server.Client(), t: t, server: server, id: server.Namespace(t)}
	c.create(c.namespace(home), c.namespace("a"), c.namespace("b"), c.secret(home, "one"))
	return c
}

func (c *cluster) full(namespaces ...string) (names []string) {
	for _, namespace := range namespaces {
		names = append(names, c.id+"-"+namespace)
	}
	return names
}

func (c *cluster) namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.full(name)[0], Labels: values{v1alpha1.AcceptLabel: "true"}}}
}

func (c *cluster) secret(namespace, value string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.full(namespace)[0], Name: "token"}, Data: map[string][]byte{"k": []byte(value)}}
	if namespace == home {
		secret.Labels = values{v1alpha1.ShareLabel: "true"}
	}
	return secret
}

// object is the test's Mirror.
func (c *cluster) object(namespaces ...string) *v1alpha1.Mirror {
	return &v1alpha1.Mirror{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.full(home)[0], Name: "m", Labels: values{"test": c.id}},
		Spec:       v1alpha1.MirrorSpec{SecretName: "token", Namespaces: c.full(namespaces...)},
	}
}

// shard narrows the selector of flags to this test's objects.
func (c *cluster) shard(flags app.Flags) app.Flags {
	flags.WatchLabelSelector = strings.TrimPrefix(flags.WatchLabelSelector+",test="+c.id, ",")
	return flags
}

func (c *cluster) run(cfg *rest.Config, flags app.Flags) (stop func()) {
	return testenv.Run(c.t, func(ctx context.Context) error { return Run(ctx, cfg, c.shard(flags)) })
}

func (c *cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, deadline, tick)
}

// create waits for the operator to install the CRD, if need be.
func (c *cluster) create(objs ...client.Object) {
	c.t.Helper()
	for _, obj := range objs {
		c.eventually(func(t *assert.CollectT) { require.NoError(t, c.Create(c.t.Context(), obj)) })
	}
}

func (c *cluster) patch(obj client.Object, patch string) {
	c.t.Helper()
	require.NoError(c.t, c.Patch(c.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// retarget changes the spec of the Mirror.
func (c *cluster) retarget(secretName string, namespaces ...string) {
	c.t.Helper()
	c.patch(c.object(), `{"spec":{"secretName":"`+secretName+`","namespaces":["`+strings.Join(c.full(namespaces...), `","`)+`"]}}`)
}

func (c *cluster) withdrawLabel(namespace string) {
	c.t.Helper()
	c.patch(c.namespace(namespace), `{"metadata":{"labels":{"`+v1alpha1.AcceptLabel+`":null}}}`)
}

type values = map[string]string

// valuesOf gives the value of each Secret of that name outside home, by namespace.
func (c *cluster) valuesOf(t require.TestingT, secretName string) values {
	var all corev1.SecretList
	require.NoError(t, c.List(c.t.Context(), &all, client.MatchingFields{"metadata.name": secretName}))
	found := values{}
	for _, s := range all.Items {
		if namespace, ours := strings.CutPrefix(s.Namespace, c.id+"-"); ours && namespace != home {
			found[namespace] = string(s.Data["k"])
		}
	}
	return found
}

// await waits until the Mirror's Ready condition is current and has the reason, or
// until the Mirror is gone if that is "", and the Secrets are as wanted.
func (c *cluster) await(reason string, want values) *v1alpha1.Mirror {
	c.t.Helper()
	return c.awaitOf(c.object(), reason, want)
}

func (c *cluster) awaitOf(like *v1alpha1.Mirror, reason string, want values) (m *v1alpha1.Mirror) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		m = &v1alpha1.Mirror{}
		if err := c.Get(c.t.Context(), client.ObjectKeyFromObject(like), m); reason == "" {
			require.True(t, apierrors.IsNotFound(err))
		} else {
			ready := meta.FindStatusCondition(m.Status.Conditions, status.Ready)
			require.NotNil(t, ready)
			require.Equal(t, reason, ready.Reason, ready.Message)
			require.True(t, ready.ObservedGeneration == m.Generation || status.IsTrue(m, status.Paused))
		}
		require.Equal(t, want, c.valuesOf(t, like.Spec.SecretName))
	})
	return m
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
