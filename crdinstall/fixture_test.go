package crdinstall_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	namespace = "crdinstall"
	crds      = "customresourcedefinitions"
	deadline  = time.Minute
	tick      = 20 * time.Millisecond
)

type (
	crd    = apiextensionsv1.CustomResourceDefinition
	object = map[string]any
)

var (
	// server starts on first use, so that fuzzing workers have none.
	server = sync.OnceValues(func() (*testenv.Server, error) {
		srv, err := testenv.Start(context.Background(), testenv.Options{Controllers: testenv.NoControllers})
		if err != nil {
			return nil, err
		}
		stopServer = srv.Stop
		return srv, createNamespace(srv.Config())
	})
	stopServer = func() error { return nil }
	groups     atomic.Int64
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// Most tests wait for the server, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	debug.SetGCPercent(300) // the embedded server makes much garbage
	code := m.Run()
	if err := stopServer(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func createNamespace(cfg *rest.Config) error {
	_, err := kubernetes.NewForConfigOrDie(cfg).CoreV1().Namespaces().Create(context.Background(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	return err
}

// cluster is one test's view of a server, with an API group to itself.
type cluster struct {
	t       *testing.T
	srv     *testenv.Server
	group   string
	crds    crdclient.CustomResourceDefinitionInterface
	dynamic dynamic.Interface
	// cfg is for the code under test, and counter has its requests.
	cfg     *rest.Config
	counter *testenv.Counter
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	srv, err := server()
	require.NoError(t, err)
	return clusterOn(t, srv)
}

func clusterOn(t *testing.T, srv *testenv.Server) *cluster {
	admin := srv.Config()
	admin.WarningHandler = rest.NoWarnings{}
	c := &cluster{
		t: t, srv: srv, group: fmt.Sprintf("g%d.example.com", groups.Add(1)),
		crds:    clientset.NewForConfigOrDie(admin).ApiextensionsV1().CustomResourceDefinitions(),
		dynamic: dynamic.NewForConfigOrDie(admin),
	}
	c.cfg, c.counter = testenv.Count(srv.Config())
	return c
}

// ver is a served version whose spec has the given properties, in YAML.
func ver(name, properties string) apiextensionsv1.CustomResourceDefinitionVersion {
	var root apiextensionsv1.JSONSchemaProps
	if err := yaml.UnmarshalStrict([]byte("{type: object, properties: {spec: {type: object, properties: {"+properties+"}}}}"), &root); err != nil {
		panic(err)
	}
	return apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Served: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root}}
}

const (
	size         = "size: {type: integer}"
	sizeAndColor = size + ", color: {type: string}"
)

// define returns a CRD whose first version is the storage version.
func (c *cluster) define(kind string, versions ...apiextensionsv1.CustomResourceDefinitionVersion) *crd {
	plural := strings.ToLower(kind) + "s"
	versions[0].Storage = true
	return &crd{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + c.group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: c.group, Scope: apiextensionsv1.NamespaceScoped, Versions: versions,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
		},
	}
}

// widgets is a CRD with one version.
func (c *cluster) widgets(properties string) *crd { return c.define("Widget", ver("v1", properties)) }

func (c *cluster) text(defs ...*crd) string {
	var text bytes.Buffer
	for _, def := range defs {
		require.NoError(c.t, json.NewEncoder(&text).Encode(def))
	}
	return text.String()
}

func (c *cluster) set(defs ...*crd) *crdinstall.Set { return mustLoad(c.t, c.text(defs...)) }

func mustLoad(t *testing.T, text string) *crdinstall.Set {
	t.Helper()
	set, err := crdinstall.LoadReader("crds.yaml", strings.NewReader(text))
	require.NoError(t, err)
	return set
}

func (c *cluster) installer(opts crdinstall.Options) *crdinstall.Installer {
	opts.SettleTime = cmp.Or(opts.SettleTime, 500*time.Millisecond)
	installer, err := crdinstall.New(c.cfg, opts)
	require.NoError(c.t, err)
	return installer
}

// apply starts the request count afresh.
func (c *cluster) apply(opts crdinstall.Options, defs ...*crd) ([]crdinstall.Result, error) {
	c.counter.Reset()
	return c.installer(opts).Apply(c.t.Context(), c.set(defs...))
}

// mustApply returns the first CRD's action.
func (c *cluster) mustApply(opts crdinstall.Options, defs ...*crd) crdinstall.Action {
	c.t.Helper()
	results, err := c.apply(opts, defs...)
	require.NoError(c.t, err)
	return results[0].Action
}

func (c *cluster) install(defs ...*crd) { c.t.Helper(); c.mustApply(crdinstall.Options{}, defs...) }

func (c *cluster) writes() testenv.Requests { return c.counter.Requests().Writes() }

func (c *cluster) live(def *crd) *crd {
	c.t.Helper()
	live, err := c.crds.Get(c.t.Context(), def.Name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return live
}

// edit changes a live CRD by a plain update.
func (c *cluster) edit(def *crd, change func(*crd)) {
	c.t.Helper()
	require.NoError(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live := c.live(def)
		change(live)
		_, err := c.crds.Update(c.t.Context(), live, metav1.UpdateOptions{FieldManager: "someone"})
		return err
	}))
}

// assertAsShipped compares by upstream's types and defaulting, not by ours.
func (c *cluster) assertAsShipped(def *crd) {
	c.t.Helper()
	want := def.DeepCopy()
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(want)
	wantJSON, err := json.Marshal(want.Spec)
	require.NoError(c.t, err)
	gotJSON, err := json.Marshal(c.live(def).Spec)
	require.NoError(c.t, err)
	if !bytes.Equal(wantJSON, gotJSON) {
		assert.JSONEq(c.t, string(wantJSON), string(gotJSON), def.Name)
	}
}

func (c *cluster) objects(def *crd, version string) dynamic.ResourceInterface {
	resource := c.dynamic.Resource(schema.GroupVersionResource{Group: def.Spec.Group, Version: version, Resource: def.Spec.Names.Plural})
	if def.Spec.Scope == apiextensionsv1.ClusterScoped {
		return resource
	}
	return resource.Namespace(namespace)
}

func instance(def *crd, version, name string, spec object) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: object{
		"apiVersion": def.Spec.Group + "/" + version, "kind": def.Spec.Names.Kind, "metadata": object{"name": name}, "spec": spec,
	}}
}

// age spares a test the two seconds that a create sleeps on a new CRD.
func (c *cluster) age(def *crd) {
	c.t.Helper()
	for i, condition := range c.live(def).Status.Conditions {
		if condition.Type == apiextensionsv1.Established && time.Since(condition.LastTransitionTime.Time) < time.Hour {
			patch := fmt.Sprintf(`[{"op":"replace","path":"/status/conditions/%d/lastTransitionTime","value":"2020-01-01T00:00:00Z"}]`, i)
			_, err := c.crds.Patch(c.t.Context(), def.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{}, "status")
			require.NoError(c.t, err)
			_, err = c.objects(def, def.Spec.Versions[0].Name).List(c.t.Context(), metav1.ListOptions{Limit: 1})
			require.NoError(c.t, err)
		}
	}
}

// create stores an object once the server has taken up a schema that keeps
// all of its fields.
func (c *cluster) create(def *crd, version, name string, spec object) {
	c.t.Helper()
	c.age(def)
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		_, err := c.objects(def, version).Create(c.t.Context(), instance(def, version, name, spec), metav1.CreateOptions{FieldValidation: "Strict"})
		assert.NoError(t, err)
	}, deadline, tick)
}

// assertSpecs waits until the objects, by name, can be listed with these specs.
func (c *cluster) assertSpecs(def *crd, version string, want map[string]object) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		list, err := c.objects(def, version).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		got := map[string]object{}
		for _, o := range list.Items {
			got[o.GetName()], _ = o.Object["spec"].(object)
		}
		assert.Equal(t, want, got)
	}, deadline, tick)
}

// intercept puts hook around each later request of the code under test.
func (c *cluster) intercept(hook func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error)) {
	c.cfg = rest.CopyConfig(c.cfg)
	testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		return hook(apirequest.Parse(r), func() (*http.Response, error) { return next.RoundTrip(r) })
	})
}

// before runs do once, just ahead of the first request that matches.
func (c *cluster) before(matches func(apirequest.Request) bool, do func()) {
	var once sync.Once
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if matches(req) {
			once.Do(do)
		}
		return send()
	})
}

func isWrite(req apirequest.Request) bool {
	return !req.DryRun && req.Verb != "get" && req.Verb != "list"
}

func reply(code int) (*http.Response, error) {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("injected"))}, nil
}

// ownServer is for a test that would slow the others down.
func ownServer(t *testing.T) *testenv.Server {
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	require.NoError(t, createNamespace(srv.Config()))
	return srv
}
