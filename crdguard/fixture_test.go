package crdguard_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	crds     = "customresourcedefinitions"
	deadline = time.Minute
	tick     = 20 * time.Millisecond
)

type crd = apiextensionsv1.CustomResourceDefinition

var (
	server *testenv.Server
	groups atomic.Int64
)

func TestMain(m *testing.M) {
	// Most tests wait for the server, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	log.SetLogger(logr.Discard())
	testenv.Main(m, &server, testenv.Options{Controllers: testenv.NoControllers})
}

// cluster is one test's view of the server, with a Widget CRD of its own.
type cluster struct {
	t           *testing.T
	group, name string
	crds        crdclient.CustomResourceDefinitionInterface
	widgets     dynamic.ResourceInterface
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	return newGroup(t)
}

func newGroup(t *testing.T) *cluster {
	group := fmt.Sprintf("g%d.example.com", groups.Add(1))
	return &cluster{
		t: t, group: group, name: "widgets." + group,
		crds:    clientset.NewForConfigOrDie(server.Config()).ApiextensionsV1().CustomResourceDefinitions(),
		widgets: dynamic.NewForConfigOrDie(server.Config()).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}),
	}
}

// ship returns the CRD with the given string fields, and more YAML in its spec.
func (c *cluster) ship(more string, fields ...string) *crdinstall.Set {
	set, err := crdinstall.LoadReader("widgets.yaml", strings.NewReader(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s, labels: {app.example.com/name: widget}}
spec:
  group: %s
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s: {type: string}}}}}
  %s
`, c.name, c.group, strings.Join(fields, ": {type: string}, "), more)))
	require.NoError(c.t, err)
	return set
}

func (c *cluster) installer(opts crdinstall.Options) *crdinstall.Installer {
	installer, err := crdinstall.New(server.Config(), opts)
	require.NoError(c.t, err)
	return installer
}

func (c *cluster) install(release string, set *crdinstall.Set) *crdinstall.Set {
	c.t.Helper()
	_, err := c.installer(crdinstall.Options{Release: release}).Apply(c.t.Context(), set)
	require.NoError(c.t, err)
	return set
}

func (c *cluster) state(release string, set *crdinstall.Set) crdinstall.State {
	skews, err := c.installer(crdinstall.Options{Release: release}).Check(c.t.Context(), set)
	assert.NoError(c.t, err)
	return skews[0].State
}

func (c *cluster) awaitShipped(release string, set *crdinstall.Set) {
	c.t.Helper()
	require.Eventually(c.t, func() bool { return c.state(release, set) == crdinstall.InSync }, deadline, tick)
}

func (c *cluster) live() *crd {
	c.t.Helper()
	live, err := c.crds.Get(c.t.Context(), c.name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return live
}

// edit changes the CRD by a plain update, as the field manager "tamperer".
func (c *cluster) edit(change func(*crd)) {
	c.t.Helper()
	require.NoError(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live := c.live()
		change(live)
		_, err := c.crds.Update(c.t.Context(), live, metav1.UpdateOptions{FieldManager: "tamperer"})
		return err
	}))
}

func addField(live *crd) {
	live.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["extra"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
}

func (c *cluster) annotate(key, jsonValue string) {
	c.t.Helper()
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, jsonValue)
	_, err := c.crds.Patch(c.t.Context(), c.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// delete returns once the CRD is gone or has been replaced.
func (c *cluster) delete() {
	c.t.Helper()
	results, err := c.installer(crdinstall.Options{Force: true}).Delete(c.t.Context(), c.ship("", "size"))
	require.NoError(c.t, err)
	require.Equal(c.t, crdinstall.Deleted, results[0].Action)
}

// create stores a Widget that uses field, once the server takes that field.
func (c *cluster) create(name, field string) {
	c.t.Helper()
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": c.group + "/v1", "kind": "Widget", field: "x"}}
	o.SetName(name)
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		// The server sleeps 2 s in a create if the CRD was established just now.
		live, err := c.crds.Get(c.t.Context(), c.name, metav1.GetOptions{})
		require.NoError(t, err)
		for i := range live.Status.Conditions {
			live.Status.Conditions[i].LastTransitionTime = metav1.Unix(1, 0)
		}
		_, err = c.crds.UpdateStatus(c.t.Context(), live, metav1.UpdateOptions{})
		require.NoError(t, err)
		_, err = c.widgets.List(c.t.Context(), metav1.ListOptions{Limit: 1}) // gives it time to notice
		require.NoError(t, err)
		_, err = c.widgets.Create(c.t.Context(), o, metav1.CreateOptions{FieldValidation: "Strict"})
		assert.NoError(t, err)
	}, deadline, tick)
}

// running is a guard in a manager, with all that it has sent and reported.
type running struct {
	c        *cluster
	counter  *testenv.Counter
	registry *prometheus.Registry
	stop     func()

	mu     sync.Mutex
	events []string
}

func (r *running) Eventf(_, _ runtime.Object, _, reason, _, note string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, reason+": "+fmt.Sprintf(note, args...))
}

func newManager(t *testing.T, cfg *rest.Config, opts manager.Options) manager.Manager {
	opts.Metrics = metricsserver.Options{BindAddress: "0"}
	mgr, err := manager.New(cfg, opts)
	require.NoError(t, err)
	return mgr
}

func (c *cluster) guard(set *crdinstall.Set, opts crdguard.Options) *running {
	return c.guardIn(server.Config(), manager.Options{}, set, crdinstall.Options{}, opts)
}

func (c *cluster) guardAs(set *crdinstall.Set, install crdinstall.Options) *running {
	return c.guardIn(server.Config(), manager.Options{}, set, install, crdguard.Options{})
}

func (c *cluster) guardIn(cfg *rest.Config, mgrOpts manager.Options, set *crdinstall.Set, install crdinstall.Options, opts crdguard.Options) *running {
	r := &running{c: c, registry: prometheus.NewRegistry()}
	cfg, r.counter = testenv.Count(cfg)
	mgr := newManager(c.t, cfg, mgrOpts)
	opts.Recorder, opts.Registerer = r, r.registry
	require.NoError(c.t, crdguard.Add(mgr, set, install, opts))
	r.stop = testenv.Run(c.t, mgr.Start)
	return r
}

// awaitEvent waits for an Event whose "reason: note" holds all the parts.
func (r *running) awaitEvent(parts ...string) {
	r.c.t.Helper()
	require.EventuallyWithT(r.c.t, func(t *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.True(t, slices.ContainsFunc(r.events, func(event string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(event, part) })
		}), "no %q in %q", parts, r.events)
	}, deadline, tick)
}

// metric returns -1 for a series that is not there.
func (r *running) metric(name string) float64 {
	families, err := r.registry.Gather()
	assert.NoError(r.c.t, err)
	for _, family := range families {
		if family.GetName() == "reconcilekit_crdguard_"+name {
			return family.GetMetric()[0].GetCounter().GetValue() + family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return -1
}

func (r *running) awaitMetric(name string, want float64) {
	r.c.t.Helper()
	require.EventuallyWithT(r.c.t, func(t *assert.CollectT) { assert.Equal(t, want, r.metric(name), name) }, deadline, tick)
}

func (r *running) writes() testenv.Requests { return r.counter.Requests().For(crds).Writes() }

// awaitReconciles provokes reconciles until the guard has read the CRD often
// enough to have finished one that began after this call.
func (r *running) awaitReconciles() {
	r.c.t.Helper()
	reads := func() int { return len(r.counter.Requests().For(crds).Reads()) }
	before := reads()
	require.Eventually(r.c.t, func() bool {
		r.c.annotate("example.com/nudge", fmt.Sprintf(`"%d"`, time.Now().UnixNano()))
		return reads() >= before+10
	}, deadline, tick)
}
