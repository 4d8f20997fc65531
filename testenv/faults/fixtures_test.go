package faults

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
)

// sharedServers spares each sweep in these tests the start of its own.
var sharedServers = servers.Pool{Options: testenv.Options{Controllers: testenv.NoControllers}}

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if len(os.Args) == 3 && os.Args[1] == asProgram {
		os.Exit(runAsProgram(os.Args[2] == "true"))
	}
	// The tests mostly wait, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	code := m.Run()
	if err := sharedServers.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Token string `json:"token,omitempty"`
		ID    string `json:"id,omitempty"`
	} `json:"status"`
}

func (w *Widget) DeepCopyObject() runtime.Object { return w.copy() }

func (w *Widget) copy() *Widget {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	return &out
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for _, w := range l.Items {
		out.Items = append(out.Items, *w.copy())
	}
	return &out
}

var testScheme = sync.OnceValue(func() *runtime.Scheme {
	s, gv := runtime.NewScheme(), schema.GroupVersion{Group: "faults.example.com", Version: "v1"}
	s.AddKnownTypes(gv, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(s, gv)
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme)
	if err := builder.AddToScheme(s); err != nil {
		panic(err)
	}
	return s
})

func widgetCRD(group string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}

func newClient(cfg *rest.Config) (client.Client, error) {
	return client.New(cfg, client.Options{Scheme: testScheme()})
}

func installWidgets(ctx context.Context, cfg *rest.Config) error {
	c, err := newClient(cfg)
	if err != nil {
		return err
	}
	return c.Create(ctx, widgetCRD("faults.example.com"))
}

func managerOptions() ctrl.Options {
	return ctrl.Options{
		Scheme:     testScheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

func namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}}
}

func testSweep(t *testing.T, scenario func(Cluster) Scenario, opts Options) *sweep {
	t.Helper()
	opts.Server.Scheme, opts.Setup = testScheme(), installWidgets
	opts.Server.Controllers = sharedServers.Options.Controllers
	opts.Patience = cmp.Or(opts.Patience, 300*time.Millisecond)
	s, err := newSweep(scenario, opts)
	require.NoError(t, err)
	s.runner.Servers = &sharedServers
	t.Cleanup(func() { require.NoError(t, s.runner.AwaitOperators()) })
	return s
}

// verdicts has the outcome of each point by its name.
type verdicts map[string]error

func sweepResults(t *testing.T, scenario func(Cluster) Scenario, opts Options) Results {
	t.Helper()
	s := testSweep(t, scenario, opts)
	require.NoError(t, s.record(t.Context()))
	s.opts.Parallel = cmp.Or(opts.Parallel, 6)
	results := s.each(t.Context(), func(_ Point, play func() Result) { play() })
	t.Log(results)
	return results
}

func sweepVerdicts(t *testing.T, scenario func(Cluster) Scenario, opts Options) verdicts {
	t.Helper()
	all := verdicts{}
	for _, r := range sweepResults(t, scenario, opts) {
		all[r.Point.String()] = r.Err
	}
	return all
}

func (v verdicts) requireFailures(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for name, err := range v {
		if err != nil {
			got = append(got, name)
			assert.True(t, runner.IsFinding(err) && slices.Contains(want, name), "%s: %v", name, err)
		}
	}
	require.ElementsMatch(t, want, got)
}

// step has a Check, and must meet the rules too.
func step(name string, do, check func(context.Context) error, waive ...Rule) Step {
	return Step{Name: name, Do: do, Check: check, Waive: waive}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func only(faults ...Fault) func(Point) bool {
	return func(at Point) bool { return !slices.Contains(faults, at.Fault) }
}

// isDenial saves the slowest points where other tests have their like.
func isDenial(at Point) bool { return at.Fault == DeniedNotFound || at.Fault == DeniedConflict }

// WidgetScheme is for the tests outside the package.
func WidgetScheme() *runtime.Scheme { return testScheme() }
