package children_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func TestOnlyAnotherWritersChangeToOurFieldsRequeuesTheOwner(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	other := e.Create("other")
	_, err := e.kids.Apply(t.Context(), other, listOf(configMap("last")))
	require.NoError(t, err)
	c := configMap("a", "k", "2")
	e.apply(listOf(configMap("a", "k", "1"), configMap("b")))
	e.apply(listOf(c), updated, pruned)
	e.edit(c, `{"data":{"theirs":"v"}}`)
	e.remove(configMap("last")) // its event follows all of those
	require.Equal(t, "other", e.awaitRequeue().Name)

	for _, patch := range []string{`{"data":{"k":"3"}}`, `{"metadata":{"labels":null}}`} {
		e.edit(c, patch)
		require.Equal(t, "shop", e.awaitRequeue().Name)
		e.apply(listOf(c), repaired)
	}
	e.remove(c)
	require.Equal(t, "shop", e.awaitRequeue().Name)
	e.apply(listOf(c), created)
}

func TestACacheThatIsBehindCausesNoSecondWrite(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.holdEvents()
	for _, l := range []list{listOf(configMap("a", "k", "1")), listOf(configMap("a", "k", "2")), nil, listOf(configMap("a", "k", "1"))} {
		e.apply(l)
		require.Len(t, e.requests().For("configmaps"), 1)
		e.apply(l)
		e.requireRequests(0)
	}
}

func TestWatchesAreOfMarkedObjectsAndHoldNoSecretData(t *testing.T) {
	e := prepare(t, &corev1.Secret{})
	var watches atomic.Int32
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/secrets") {
			watches.Add(1)
			assert.Equal(t, e.opts.Domain+"/owner", r.URL.Query().Get("labelSelector"))
		}
		return next.RoundTrip(r)
	})
	e.start()
	secret := password("a")
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "private"}
	for range 2 { // from the reply, and from the watch
		obj := e.apply(listOf(secret))[0].Object
		assert.IsType(t, &metav1.PartialObjectMetadata{}, obj)
		assert.NotContains(t, obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		e.start()
	}
	assert.NotZero(t, watches.Load())
	e.requireRest(listOf(secret))
}

func TestAChildThatIsBeingDeletedIsAwaitedAndCreatedAgain(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	c := configMap("a")
	c.Finalizers = []string{"example.com/hold"}
	e.apply(listOf(c))
	e.apply(nil, pruned)
	assert.Contains(t, e.apply(listOf(c), waiting).Message(), "being deleted")
	e.apply(listOf(c), waiting)
	e.requireRequests(0)
	e.edit(c, `{"metadata":{"finalizers":null}}`)
	e.untilAction(listOf(c), created)
}

func TestWatchesCanBeLimitedToNamespaces(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{}, custom("Global", "", nil))
	far, global := configMap("a"), custom("Global", e.Namespace, nil)
	far.Namespace = server.Namespace(t)
	e.opts.Namespaces = []string{e.Namespace, far.Namespace}
	e.addFinalizer()
	e.start()
	l := listOf(configMap("a"), far, global)
	e.apply(l, created, created, created)
	e.requireRest(l)
	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	assert.False(t, e.exists(far) || e.exists(global))

	e.start()
	for _, r := range e.Counter.Requests().For("configmaps") {
		assert.Contains(t, e.opts.Namespaces, r.Namespace)
	}
}

func TestWatchesThatCannotSyncSayWhy(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") {
			return nil, errors.New("refused")
		}
		return next.RoundTrip(r)
	})
	kids, err := children.New(e.cluster(), &Shop{}, e.opts)
	require.NoError(t, err)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	require.NoError(t, kids.Source().Start(t.Context(), queue))
	assert.ErrorContains(t, kids.Source().Start(t.Context(), queue), "only one controller")
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	assert.ErrorContains(t, kids.Source().WaitForSync(ctx), "the right to list and watch")
	_, err = kids.Apply(t.Context(), e.owner, nil)
	assert.ErrorContains(t, err, "have not synced")
}

// brokenBody loses what a watch brings while broken is set.
type brokenBody struct {
	io.ReadCloser
	broken *atomic.Bool
}

func (b brokenBody) Read(p []byte) (int, error) {
	if n, err := b.ReadCloser.Read(p); !b.broken.Load() {
		return n, err
	}
	return 0, io.EOF
}

func TestAChildThatCameAndWentDuringAGapInTheWatchIsCreatedAgain(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	var broken atomic.Bool
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		query := r.URL.Query()
		switch {
		case !strings.HasSuffix(r.URL.Path, "/configmaps"):
			return next.RoundTrip(r)
		case !query.Has("watch") || query.Has("sendInitialEvents"): // a new list
			broken.Store(false)
		case broken.Load():
			expired := httptest.NewRecorder()
			expired.WriteHeader(http.StatusGone)
			return expired.Result(), nil
		}
		reply, err := next.RoundTrip(r)
		if err == nil {
			reply.Body = brokenBody{reply.Body, &broken}
		}
		return reply, err
	})
	e.start()
	release := e.holdEvents()
	broken.Store(true)
	e.apply(listOf(configMap("a")), created)
	e.remove(configMap("a"))
	release()
	e.untilAction(listOf(configMap("a")), created)
}
