package testfixture

import (
	"context"
	"embed"
	"io/fs"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

//go:embed crd.yaml
var manifests embed.FS

// GroupVersion returns the group and version of the test kinds.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "test.example.com", Version: "v1"}
}

// Scheme returns a new scheme with Widget and the built-in kinds.
func Scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(GroupVersion(), &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(s, GroupVersion())
	_ = clientgoscheme.AddToScheme(s) // it cannot clash with a new scheme
	return s
}

// Main is a TestMain that starts a server with the test kinds.
func Main(m *testing.M, srv **testenv.Server) {
	log.SetLogger(logr.Discard())
	testenv.Main(m, srv, testenv.Options{CRDs: testenv.FS(manifests), Scheme: Scheme(), Controllers: testenv.NoControllers})
}

// Install applies the CRDs in fsys.
func Install(ctx context.Context, cfg *rest.Config, fsys fs.FS) error {
	_, err := crdinstall.Install(ctx, cfg, fsys, crdinstall.Options{})
	return err
}

// Env is one test's namespace and clients.
type Env struct {
	T         *testing.T
	Namespace string
	// Other is every other writer, and the test's own eyes.
	Other client.Client
	// Config and Client are for the code under test, and are counted.
	Config  *rest.Config
	Client  client.Client
	Counter *testenv.Counter
}

// NewEnv makes a namespace for t, and marks t as parallel.
func NewEnv(t *testing.T, srv *testenv.Server, transports ...Transport) *Env {
	t.Helper()
	t.Parallel()
	e := &Env{T: t, Namespace: srv.Namespace(t)}
	e.Config, e.Counter = testenv.Count(srv.Config())
	for _, transport := range transports {
		Intercept(e.Config, transport)
	}
	other, err := client.New(srv.Config(), client.Options{Scheme: Scheme()})
	require.NoError(t, err)
	e.Other = client.WithFieldOwner(other, "other")
	e.Client, err = client.New(e.Config, client.Options{Scheme: other.Scheme(), Mapper: other.RESTMapper()})
	require.NoError(t, err)
	return e
}

// Create creates a Widget.
func (e *Env) Create(name string, finalizers ...string) *Widget {
	e.T.Helper()
	w := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: name, Finalizers: finalizers}, Spec: Spec{Size: 1}}
	require.NoError(e.T, e.Other.Create(e.T.Context(), w))
	return w
}

// Unstructured returns an unsaved object of a test kind.
func (e *Env) Unstructured(kind, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(GroupVersion().WithKind(kind))
	u.SetName(name)
	if kind != "Global" {
		u.SetNamespace(e.Namespace)
	}
	return u
}

// Get reads a Widget live.
func (e *Env) Get(name string) *Widget {
	e.T.Helper()
	w := &Widget{}
	require.NoError(e.T, e.Other.Get(e.T.Context(), client.ObjectKey{Namespace: e.Namespace, Name: name}, w))
	return w
}

// Stored reads a string of a Widget live, known to the Go type or not.
func (e *Env) Stored(name string, path ...string) string {
	e.T.Helper()
	u := e.Unstructured("Widget", name)
	require.NoError(e.T, e.Other.Get(e.T.Context(), client.ObjectKeyFromObject(u), u))
	s, _, err := unstructured.NestedString(u.Object, path...)
	require.NoError(e.T, err)
	return s
}

// Patch is another writer's merge patch of a Widget. One that starts with the
// status goes to that subresource.
func (e *Env) Patch(name, patch string) {
	e.T.Helper()
	u, p := e.Unstructured("Widget", name), client.RawPatch(types.MergePatchType, []byte(patch))
	if strings.HasPrefix(patch, `{"status"`) {
		require.NoError(e.T, e.Other.Status().Patch(e.T.Context(), u, p))
	} else {
		require.NoError(e.T, e.Other.Patch(e.T.Context(), u, p))
	}
}

// Delete deletes a Widget, without waiting.
func (e *Env) Delete(name string) {
	e.T.Helper()
	require.NoError(e.T, e.Other.Delete(e.T.Context(), e.Unstructured("Widget", name)))
}

// Replace removes a Widget by force, and creates another under its name.
func (e *Env) Replace(name string, finalizers ...string) *Widget {
	e.T.Helper()
	e.Delete(name)
	clearFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	require.NoError(e.T, client.IgnoreNotFound(e.Other.Patch(e.T.Context(), e.Unstructured("Widget", name), clearFinalizers)))
	return e.Create(name, finalizers...)
}

// RequireCost asserts the requests on Widgets since the counter was last reset,
// and resets it. Reads are gets: an informer may list.
func (e *Env) RequireCost(writes, reads int) {
	e.T.Helper()
	requests, gets := e.Counter.Requests().For("widgets"), 0
	for _, r := range requests {
		if r.Verb == "get" {
			gets++
		}
	}
	require.Equal(e.T, [2]int{writes, reads}, [2]int{len(requests.Writes()), gets}, "writes and reads in %v", requests)
	e.Counter.Reset()
}
