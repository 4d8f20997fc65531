package controller

import (
	"context"
	"errors"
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
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = 60 * time.Second, 20 * time.Millisecond

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	m.Run()
}

// cluster is an API server for one test, with the Secret default/token and the
// accepting namespaces a and b.
type cluster struct {
	client.Client
	t      *testing.T
	server *testenv.Server
}

func newScheme(t *testing.T) *runtime.Scheme {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	server := testenv.New(t)
	admin, err := client.New(server.Config(), client.Options{Scheme: newScheme(t)})
	require.NoError(t, err)
	c := &cluster{Client: admin, t: t, server: server}
	c.create(namespace("a", "true"), namespace("b", "true"), secret("default", "one"))
	return c
}

func namespace(name, accept string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.AcceptLabel: accept}}}
}

func secret(namespace, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "token"}, Data: map[string][]byte{"k": []byte(value)}}
}

func mirror(namespaces ...string) *v1alpha1.Mirror {
	return &v1alpha1.Mirror{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "m"},
		Spec:       v1alpha1.MirrorSpec{SecretName: "token", Namespaces: namespaces},
	}
}

func crd() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "mirrors." + v1alpha1.Group}}
}

func (c *cluster) run(cfg *rest.Config, opts Options) (stop func()) {
	return testenv.Run(c.t, func(ctx context.Context) error { return Run(ctx, cfg, opts) })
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

// tokens gives the value of each Secret named token outside default, by namespace.
func tokens(ctx context.Context, c client.Reader) (map[string]string, error) {
	var all corev1.SecretList
	err := c.List(ctx, &all, client.MatchingFields{"metadata.name": "token"})
	values := map[string]string{}
	for _, s := range all.Items {
		values[s.Namespace] = string(s.Data["k"])
	}
	delete(values, "default")
	return values, err
}

// await waits until the Mirror's Ready condition has the reason, or until the
// Mirror is gone if that is "", and the Secrets are as wanted.
func (c *cluster) await(reason string, want map[string]string) *v1alpha1.Mirror {
	c.t.Helper()
	var m *v1alpha1.Mirror
	c.eventually(func(t *assert.CollectT) {
		m = &v1alpha1.Mirror{}
		if err := c.Get(c.t.Context(), client.ObjectKeyFromObject(mirror()), m); reason == "" {
			require.True(t, apierrors.IsNotFound(err))
		} else {
			ready := meta.FindStatusCondition(m.Status.Conditions, status.Ready)
			require.NotNil(t, ready)
			require.Equal(t, reason, ready.Reason, ready.Message)
		}
		got, err := tokens(c.t.Context(), c)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
	return m
}
