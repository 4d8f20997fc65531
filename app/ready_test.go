package app_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func check(c healthz.Checker) error { return c(httptest.NewRequest(http.MethodGet, "/readyz", nil)) }

func TestReadinessFailsWhileAnOwnedKindCannotBeWatched(t *testing.T) {
	f := newFixture(t)
	var allowed atomic.Bool
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") && !allowed.Load() {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		}
		return next.RoundTrip(r)
	})
	var watches healthz.Checker
	f.Config, watches = app.MonitorWatches(f.Config)
	f.build(hooks{Apply: succeed}, app.Options{})
	require.NoError(t, f.app.Builder().Owns(&corev1.ConfigMap{}).Complete(f.app))
	require.ErrorContains(t, check(f.app.Synced), "cache has not synced")

	testenv.Run(t, f.mgr.Start)
	f.eventually(func(t *assert.CollectT) {
		require.ErrorContains(t, check(watches), "/configmaps keeps failing: 403 Forbidden")
	})
	require.ErrorContains(t, check(f.app.Synced), "watches of controller widget have not synced")

	allowed.Store(true)
	f.eventually(func(t *assert.CollectT) {
		require.NoError(t, check(watches))
		require.NoError(t, check(f.app.Synced), "though there is no object")
	})
	require.Zero(t, app.Records(f.app))
}

func TestAStandbyReplicaIsReady(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "widgets", f.Namespace
	}
	f.start(hooks{Apply: succeed}, app.Options{})
	<-f.mgr.Elected()
	f.start(hooks{Apply: succeed}, app.Options{})
	f.eventually(func(t *assert.CollectT) { require.NoError(t, check(f.app.Synced)) })
	select {
	case <-f.mgr.Elected():
		t.Fatal("it is no standby")
	default:
	}
}

// checkedManager notes the readiness checks that it gets.
type checkedManager struct {
	manager.Manager
	checks map[string]healthz.Checker
}

func (m checkedManager) AddReadyzCheck(name string, c healthz.Checker) error {
	m.checks[name] = c
	return m.Manager.AddReadyzCheck(name, c)
}

func TestAnAppAddsItsReadinessCheckWhereItCan(t *testing.T) {
	f := newFixture(t)
	complete := func(mgr manager.Manager) map[string]healthz.Checker {
		checked := checkedManager{mgr, map[string]healthz.Checker{}}
		a, err := app.New(checked, hooks{Apply: succeed}, app.Options{})
		require.NoError(t, err)
		require.NoError(t, a.Builder().Complete(a))
		return checked.checks
	}
	mgr := f.newManager()
	synced := complete(mgr)["widget-synced"]
	require.Error(t, check(synced))
	require.NoError(t, mgr.AddReadyzCheck("synced", synced), "a program may add it too")
	testenv.Run(t, mgr.Start)
	<-mgr.Elected()
	f.eventually(func(t *assert.CollectT) { require.NoError(t, check(synced)) })
	complete(mgr) // a manager that runs takes no check, and that is no error

	f.tune = func(o *manager.Options) {
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: testfixture.GroupVersion().Group, Version: "v2", Kind: "Widget"}, &SweptDisk{})
	}
	require.NotContains(t, complete(f.newManager()), "widget-synced", "an unready Pod could not serve the kind's conversion webhook")

	f.tune = func(o *manager.Options) {
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Disk"}, &SweptDisk{})
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Disk"}, &SweptDisk{})
	}
	require.NotContains(t, complete(f.newManager()), "widget-synced", "a watch waits for the whole cache, and so for another kind's conversion webhook")
}

// watchesCheck starts a manager of NewManager that watches obj, and returns a probe of its check.
func watchesCheck(f *fixture, cfg *rest.Config, scheme *runtime.Scheme, obj client.Object) (probe func() string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.T, err)
	require.NoError(f.T, listener.Close())
	mgr, err := app.NewManager(cfg, app.Flags{HealthProbeBindAddress: listener.Addr().String()}, manager.Options{
		Scheme: scheme, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{f.Namespace: {}}},
	})
	require.NoError(f.T, err)
	_, err = mgr.GetCache().GetInformer(f.T.Context(), obj)
	require.NoError(f.T, err)
	testenv.Run(f.T, mgr.Start)
	require.True(f.T, mgr.GetCache().WaitForCacheSync(f.T.Context()))
	return func() string {
		resp, err := http.Get("http://" + listener.Addr().String() + "/readyz/watches")
		if err != nil {
			return err.Error()
		}
		body, err := io.ReadAll(resp.Body)
		return fmt.Sprint(string(body), " ", errors.Join(err, resp.Body.Close()))
	}
}

// timedWidget reads spec.secret, which may be any string, as a duration.
type timedWidget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Period metav1.Duration `json:"secret"`
	} `json:"spec"`
	Status struct{} `json:"status"`
}

type timedWidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []timedWidget `json:"items"`
}

func (w *timedWidget) DeepCopyObject() runtime.Object     { return new(*w) }
func (l *timedWidgetList) DeepCopyObject() runtime.Object { return new(*l) }

func TestAPlainManagerIsUnreadyAndSaysWhyWhileAnObjectCannotBeDecoded(t *testing.T) {
	for _, when := range []string{"at the start", "later", "later, with an index"} {
		t.Run(when, func(t *testing.T) {
			f, scheme, gv := newFixture(t), runtime.NewScheme(), testfixture.GroupVersion()
			scheme.AddKnownTypeWithName(gv.WithKind("Widget"), &timedWidget{})
			scheme.AddKnownTypeWithName(gv.WithKind("WidgetList"), &timedWidgetList{})
			metav1.AddToGroupVersion(scheme, gv)
			var handled atomic.Bool
			f.tune = func(o *manager.Options) {
				o.Scheme = scheme
				o.Cache.DefaultWatchErrorHandler = func(context.Context, *toolscache.Reflector, error) { handled.Store(true) }
			}
			mgr := checkedManager{f.newManager(), map[string]healthz.Checker{}}
			if when == "later, with an index" {
				require.NoError(t, mgr.GetFieldIndexer().IndexField(t.Context(), &timedWidget{}, "none", func(client.Object) []string { return nil }))
			}
			a, err := app.New(mgr, app.Hooks[*timedWidget]{
				Apply:  func(context.Context, *timedWidget) (app.Result, error) { return app.Result{}, nil },
				Report: func(*timedWidget, app.Outcome) {},
			}, app.Options{})
			require.NoError(t, err)
			kids, err := children.New(mgr, &timedWidget{}, children.Options{Domain: "example.com", Kinds: []client.Object{&timedWidget{}}, MatchLabels: map[string]string{"k": "v"}, Registerer: f.registry})
			require.NoError(t, err)
			_, err = source.NewFiltered(mgr, "all", &timedWidget{}, source.FilteredOptions[*timedWidget]{Namespace: f.Namespace})
			require.NoError(t, err)
			require.NoError(t, a.Builder().WatchesRawSource(kids.Source()).Complete(a))
			awaitReady := func() {
				f.eventually(func(t *assert.CollectT) {
					for name, c := range mgr.checks {
						require.NoError(t, check(c), name)
					}
				})
			}
			const spoil = `{"metadata":{"labels":{"k":"v"}},"spec":{"secret":"1d"}}`
			f.Create("w")
			if when == "at the start" {
				f.Patch("w", spoil)
			}
			testenv.Run(t, mgr.Start)
			if when != "at the start" {
				<-mgr.Elected()
				awaitReady()
				f.Patch("w", spoil)
			}
			f.eventually(func(t *assert.CollectT) {
				for _, name := range []string{"decoding", "decoding-all", "decoding-children-widget.example.com"} {
					require.Regexp(t, `timedWidget.*unknown unit "d" in duration "1d"`, check(mgr.checks[name]), name)
				}
				require.True(t, handled.Load(), "the program's own handler still runs")
			})
			if srv.Real() { // this waits for the informer's back-off
				f.Patch("w", `{"spec":{"secret":"24h"}}`)
				awaitReady()
			}
		})
	}
}

// The server starts with an empty cache, which only the webhook can fill, and only a ready Pod gets its calls.
func TestAPodThatServesConversionBecomesReadyWhenTheServerIsBack(t *testing.T) {
	f := newFixture(t)
	if !srv.Real() {
		t.Skip("it waits for an informer's back-off")
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	gv := schema.GroupVersion{Group: f.Namespace + ".example.com", Version: "v1"}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - &v1 {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {<<: *v1, name: v2, storage: true}
`, gv.Group), crd))
	var reachable atomic.Bool
	reachable.Store(true)
	crd.Spec.Conversion = testfixture.Conversion(t, func(*unstructured.Unstructured) {
		if !reachable.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	manifest, err := yaml.Marshal(crd)
	require.NoError(t, err)
	require.NoError(t, testfixture.Install(t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: manifest}}))
	stored := f.Unstructured("Widget", "w")
	stored.SetAPIVersion(gv.String())
	require.NoError(t, f.Other.Create(t.Context(), stored))

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(gv, &Widget{}, &testfixture.WidgetList{})
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: gv.Group, Version: "v2", Kind: "Widget"}, &SweptDisk{})
	metav1.AddToGroupVersion(scheme, gv)
	var down atomic.Bool
	var refusals atomic.Int32
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if down.Load() {
			return nil, errors.New("the server is down")
		}
		resp, err := next.RoundTrip(r)
		if err == nil && resp.StatusCode >= http.StatusTooManyRequests {
			refusals.Add(1)
		}
		return resp, err
	})
	probe := watchesCheck(f, f.Config, scheme, &Widget{})

	// A change of the CRD ends its watches and empties its cache, as a restart does.
	down.Store(true)
	reachable.Store(false)
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(crd.GroupVersionKind())
	u.SetName(crd.Name)
	require.NoError(t, f.Other.Patch(t.Context(), u, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"names":{"categories":["restarted"]}}}`))))
	f.eventually(func(t *assert.CollectT) { require.Contains(t, probe(), "the server is down") })
	refusals.Store(0)
	down.Store(false)
	f.eventually(func(t *assert.CollectT) {
		require.Positive(t, refusals.Load())
		require.Equal(t, "ok <nil>", probe())
	})
	reachable.Store(true)
}
