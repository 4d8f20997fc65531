package source_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type widgetOptions = source.FilteredOptions[*unstructured.Unstructured]

func widget(group, name string) *unstructured.Unstructured {
	w := &unstructured.Unstructured{}
	w.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Widget"})
	w.SetName(name)
	return w
}

// install creates a CRD for Widgets and one instance, and returns a function that
// deletes the CRD and waits until it is gone.
func install(t *testing.T, group, plural, instance string) (uninstall func()) {
	crds := apiextensionsclient.NewForConfigOrDie(srv.Config()).CustomResourceDefinitions()
	crd, err := crds.Create(t.Context(), &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	widgets := dynamic.NewForConfigOrDie(srv.Config()).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := discovery.NewDiscoveryClientForConfigOrDie(srv.Config()).ServerResourcesForGroupVersion(group + "/v1")
		require.NoError(c, err)
		_, err = widgets.Create(t.Context(), widget(group, instance), metav1.CreateOptions{})
		require.NoError(c, err)
	}, deadline, tick)

	return func() {
		// An unpaged list waits for the server's cache, without which a deletion can stall.
		_, err := widgets.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.NoError(t, crds.Delete(t.Context(), crd.Name, metav1.DeleteOptions{}))
		require.Eventually(t, func() bool {
			_, err := crds.Get(t.Context(), crd.Name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}, deadline, tick)
	}
}

func TestOptionalKindDeliversWheneverItIsInstalled(t *testing.T) {
	t.Parallel()
	ns := srv.Namespace(t)
	group := ns + ".example.com"
	createSecret(t, ns, "started", nil)
	cfg, counter := testenv.Count(srv.Config())
	mgr := newManager(t, cfg)
	widgets := newFiltered(t, mgr, widget(group, ""), widgetOptions{Optional: true, PollInterval: 50 * time.Millisecond})
	secrets := newFiltered[client.Object](t, mgr, secret("", ""), source.FilteredOptions[client.Object]{Namespace: ns})
	events := &recorder[*unstructured.Unstructured]{}
	reconciled := addController(t, mgr, newSource(t, widgets.Informer(), events), newSource(t, secrets.Informer(), &recorder[client.Object]{}))
	testenv.Run(t, mgr.Start)

	reconciled.await(t, "started")
	assert.Empty(t, names(t, widgets))

	uninstall := install(t, group, "widgets", "first")
	reconciled.await(t, "first")
	assert.Equal(t, []string{"first"}, names(t, widgets))

	uninstall()
	require.Eventually(t, func() bool {
		return slices.Contains(events.all(), "delete first") || slices.Contains(events.all(), "tombstone first")
	}, deadline, tick)
	assert.Empty(t, names(t, widgets))

	uninstall = install(t, group, "widgets", "second")
	reconciled.await(t, "second")

	uninstall()
	install(t, group, "renamedwidgets", "third")
	reconciled.await(t, "third")
	assert.Equal(t, []string{"third"}, names(t, widgets))
	assert.Empty(t, counter.Requests().For("customresourcedefinitions"), "it needs no rights on CRDs")
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestOptionalKindIsNotTakenForAbsentWhenDiscoveryFails(t *testing.T) {
	t.Parallel()
	group := srv.Namespace(t) + ".example.com"
	install(t, group, "widgets", "existing")
	var recovered atomic.Bool
	cfg := srv.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if !recovered.Load() && strings.HasSuffix(req.URL.Path, group+"/v1") {
				return nil, errors.New("discovery is down")
			}
			return next.RoundTrip(req)
		})
	})
	mgr, events := newManager(t, cfg), &recorder[*unstructured.Unstructured]{}
	src := newSource(t, newFiltered(t, mgr, widget(group, ""), widgetOptions{Optional: true}).Informer(), events)
	testenv.Run(t, mgr.Start)
	require.NoError(t, src.Start(t.Context(), nil))

	expired, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.ErrorContains(c, src.WaitForSync(expired), "discovery is down") }, deadline, tick)

	recovered.Store(true)
	require.NoError(t, src.WaitForSync(t.Context()))
	assert.Equal(t, []string{"initial existing"}, events.all())
}
