package children_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		e.requireRequests(1)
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
			assert.Contains(t, r.Header.Get("Accept"), "as=PartialObjectMetadata")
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
