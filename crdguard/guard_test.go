package crdguard_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAddRejectsMistakesInSetUp(t *testing.T) {
	c := newCluster(t)
	mgr, set := newManager(t, server.Config(), manager.Options{}), c.ship("", "size")
	assert.ErrorContains(t, crdguard.Add(nil, set, crdinstall.Options{}, crdguard.Options{}), "manager")
	assert.ErrorContains(t, crdguard.Add(mgr, nil, crdinstall.Options{}, crdguard.Options{}), "no CRD")
	assert.ErrorContains(t, crdguard.Add(mgr, set, crdinstall.Options{Release: "dev"}, crdguard.Options{}), "semantic version")
	assert.ErrorContains(t, crdguard.Add(mgr, set, crdinstall.Options{}, crdguard.Options{ObserveOnly: true, Protect: true}), "choose one")
}

func TestAnEditedSpecOrShippedLabelIsRestored(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	g := c.guard(set, crdguard.Options{})
	for i, change := range []func(*crd){
		addField,
		func(live *crd) { live.Labels = nil },
		func(live *crd) { live.Spec.Versions[0].Served = false },
	} {
		c.edit(change)
		g.awaitMetric("repairs_total", float64(i+1))
		assert.Equal(t, crdinstall.InSync, c.state("", set))
	}
	g.awaitEvent("Restored", "tamperer changed spec.versions[0].served")
	assert.Len(t, g.writes(), 3)
	assert.Zero(t, g.metric("drifted"))
}

func TestWhatHappenedWhileTheGuardWasDownIsRepairedAtItsStart(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	c.edit(func(live *crd) { addField(live); live.Labels = nil })
	g := c.guard(set, crdguard.Options{})
	c.awaitShipped("", set)
	g.stop()

	c.delete()
	c.guard(set, crdguard.Options{}).awaitEvent("Recreated", "instances that it had are gone")
	assert.Equal(t, crdinstall.InSync, c.state("", set))
}

func TestAnOperatorWorksAgainWithoutARestartAfterItsCRDIsDeleted(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	mgr := newManager(t, server.Config(), manager.Options{Controller: config.Controller{SkipNameValidation: new(true)}})
	kind := &unstructured.Unstructured{Object: map[string]any{"apiVersion": c.group + "/v1", "kind": "Widget"}}
	var seen sync.Map
	require.NoError(t, builder.ControllerManagedBy(mgr).For(kind).Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
		seen.Store(req.Name, true)
		return reconcile.Result{}, nil
	})))
	require.NoError(t, crdguard.Add(mgr, set, crdinstall.Options{}, crdguard.Options{}))
	testenv.Run(t, mgr.Start)
	createAndAwait := func(name string) {
		c.create(name, "size")
		require.Eventually(t, func() bool { _, ok := seen.Load(name); return ok }, deadline, tick)
	}

	createAndAwait("before")
	c.delete()
	createAndAwait("after")
}

func TestOthersMetadataAndAnInjectedCABundleCauseNoWrite(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship(`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, url: "https://127.0.0.1:1"}}}`, "size"))
	g := c.guard(set, crdguard.Options{})
	var bundle []byte
	for range 2 { // the injector rotates it
		var err error
		bundle, _, err = cert.GenerateSelfSignedCertKey("localhost", nil, nil)
		require.NoError(t, err)
		c.edit(func(live *crd) {
			live.Spec.Conversion.Webhook.ClientConfig.CABundle, live.Labels["theirs"] = bundle, "1"
		})
		g.awaitReconciles()
		assert.Empty(t, g.writes())
		g.stop()
		g = c.guard(set, crdguard.Options{})
	}

	c.edit(addField)
	g.awaitMetric("repairs_total", 1)
	g.awaitReconciles()
	assert.Equal(t, bundle, c.live().Spec.Conversion.Webhook.ClientConfig.CABundle)
	assert.Equal(t, "1", c.live().Labels["theirs"])
	assert.Equal(t, 1.0, g.metric("repairs_total"))
}

// narrower is a second served version, which has no field.
const narrower = "- {name: v1beta1, served: true, schema: {openAPIV3Schema: {type: object}}}"

func TestAnothersWebhookStaysThroughARepair(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship(narrower, "size"))
	theirs := testfixture.Conversion(t, func(*unstructured.Unstructured) {})
	c.edit(func(live *crd) { live.Spec.Conversion = theirs; addField(live) })
	c.guard(set, crdguard.Options{}).awaitMetric("repairs_total", 1)
	assert.Equal(t, theirs, c.live().Spec.Conversion)
}

func TestWithoutAReleaseAGuardStillYieldsToAnUpgrade(t *testing.T) {
	c := newCluster(t)
	g := c.guard(c.install("", c.ship("", "size")), crdguard.Options{})
	second := c.install("", c.ship("", "size", "color"))
	g.awaitEvent("Yielded")
	assert.Empty(t, g.writes())
	assert.Equal(t, crdinstall.InSync, c.state("", second))
}

func TestALossyVersionStopsAnUpgradeUnlessAllowedButNotARepair(t *testing.T) {
	c := newCluster(t)
	first := c.install("", c.ship(narrower, "size", "unused"))
	c.create("a", "size")
	c.edit(func(live *crd) { delete(live.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties, "unused") })
	g := c.guard(first, crdguard.Options{})
	g.awaitEvent("Restored")
	g.stop()

	second := c.ship(narrower, "size", "unused", "color")
	c.guard(second, crdguard.Options{}).awaitEvent("RepairFailed", "v1beta1 lacks color")
	c.guardAs(second, crdinstall.Options{AllowLossyVersions: true})
	c.awaitShipped("", second)
}

func TestATerminatingCRDIsReportedAndCreatedOnceItHasGone(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	c.edit(func(live *crd) { live.Finalizers = []string{"example.com/hold"} })
	require.NoError(t, c.crds.Delete(t.Context(), c.name, metav1.DeleteOptions{}))
	g := c.guard(set, crdguard.Options{})
	g.awaitEvent("Terminating")
	assert.Empty(t, g.writes())

	_, err := c.crds.Patch(t.Context(), c.name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	g.awaitEvent("Recreated")
	assert.Equal(t, crdinstall.InSync, c.state("", set))
}

func TestTwoGuardsSettleOnTheNewerReleaseAndThenWriteNothing(t *testing.T) {
	c := newCluster(t)
	older := c.guardAs(c.ship("", "size"), crdinstall.Options{Release: "v1.9.0"})
	older.awaitMetric("repairs_total", 1)
	second := c.ship("", "size", "color")
	newer := c.guardAs(second, crdinstall.Options{Release: "v1.10.0"})
	newer.awaitMetric("repairs_total", 1)
	older.awaitEvent("Yielded", "v1.10.0")

	older.counter.Reset()
	newer.counter.Reset()
	older.awaitReconciles()
	newer.awaitReconciles()
	assert.Empty(t, older.writes())
	assert.Empty(t, newer.writes())
	assert.Equal(t, crdinstall.InSync, c.state("v1.10.0", second))
}

func TestAGuardRemembersANewerReleaseUntilADeliberateDowngrade(t *testing.T) {
	c := newCluster(t)
	first := c.install("v1.0.0", c.ship("", "size"))
	g := c.guardAs(first, crdinstall.Options{Release: "v1.0.0"})
	c.install("v2.0.0", c.ship("", "size", "color"))
	g.awaitEvent("Yielded", "v2.0.0")

	c.edit(func(live *crd) { live.Annotations = nil })
	g.awaitEvent("Yielded", "if that release is gone")
	c.delete()
	g.awaitEvent("Yielded", "the CRD is missing")
	assert.Empty(t, g.writes())
	assert.Equal(t, 1.0, g.metric("drifted"))

	c.install("v1.0.0", first)
	c.edit(addField)
	g.awaitMetric("repairs_total", 1)
}

func TestARepairThatWouldLoseDataIsReportedAfterServingIsRestored(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	c.edit(addField)
	c.create("user", "extra")
	c.edit(func(live *crd) { live.Spec.Versions[0].Served = false })

	g := c.guard(set, crdguard.Options{})
	g.awaitEvent("RepairFailed", "extra would be pruned and is used by user")
	o, err := c.widgets.Get(t.Context(), "user", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "x", o.Object["extra"])
	assert.Zero(t, g.metric("repairs_total"))
	assert.Equal(t, 1.0, g.metric("drifted"))

	require.NoError(t, c.widgets.Delete(t.Context(), "user", metav1.DeleteOptions{}))
	g.awaitMetric("repairs_total", 1)
}

// storedTwice installs a CRD that says None, with the object "a". Its v1 is wider
// than v2, and both are stored, so the objects must be read before a webhook goes.
func (c *cluster) storedTwice() *crdinstall.Set {
	ship := func(storage int) *crdinstall.Set {
		set, err := crdinstall.LoadReader("widgets.yaml", strings.NewReader(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  conversion: {strategy: None}
  versions:
  - {name: v1, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {size: {type: string}, old: {type: string}}}}}
  - {name: v2, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {size: {type: string}, mark: {type: string, default: x}}}}}
`, c.name, c.group, storage == 1, storage == 2)))
		require.NoError(c.t, err)
		return c.install("", set)
	}
	ship(1)
	set := ship(2)
	c.create("a", "size")
	return set
}

func TestADeadWebhookIsRemovedIfTheManifestSaysNone(t *testing.T) {
	c := newCluster(t)
	set := c.storedTwice()
	c.edit(func(live *crd) {
		live.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"}, ClientConfig: &apiextensionsv1.WebhookClientConfig{URL: new(deadWebhook(t))},
		}}
	})
	readable := func() bool {
		_, err := c.widgets.Get(t.Context(), "a", metav1.GetOptions{})
		return err == nil
	}
	require.Eventually(t, func() bool { return !readable() }, deadline, tick)

	g := c.guard(set, crdguard.Options{})
	g.awaitEvent("Restored", "tamperer changed spec.conversion")
	assert.Equal(t, crdinstall.InSync, c.state("", set))
	require.Eventually(t, readable, deadline, tick)
}

// deadWebhook returns the URL of a server that converts nothing.
func deadWebhook(t *testing.T) string {
	srv := httptest.NewUnstartedServer(http.NotFoundHandler())
	srv.Config.ErrorLog = log.New(io.Discard, "", 0)
	srv.StartTLS()
	t.Cleanup(srv.Close)
	return srv.URL
}

func TestANarrowerVersionThatAnEditStoppedServingIsServedAgain(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship(narrower, "size"))
	c.create("a", "size")
	c.edit(func(live *crd) { live.Spec.Versions[1].Served = false })
	c.guard(set, crdguard.Options{}).awaitEvent("Restored")
}

func TestAFailedRepairIsRetriedAndNotCountedAsOne(t *testing.T) {
	c := newCluster(t)
	var mended, fullWatch atomic.Bool
	cfg := server.Config()
	testfixture.Intercept(cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		req := apirequest.Parse(r)
		if req.Verb == "watch" && !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
			fullWatch.Store(true)
		}
		if req.Verb == "create" && !req.DryRun && !mended.Load() {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		}
		return next.RoundTrip(r)
	})
	g := c.guardIn(cfg, manager.Options{}, c.ship("", "size"), crdinstall.Options{}, crdguard.Options{})
	require.Eventually(t, func() bool { return g.metric("failures_total") >= 2 }, deadline, tick)
	assert.Zero(t, g.metric("repairs_total"))
	mended.Store(true)
	g.awaitMetric("repairs_total", 1)
	assert.False(t, fullWatch.Load(), "the watch holds metadata only")
}

func TestTheAnnotationSuspendsTheGuardEvenPastADeletion(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	g := c.guard(set, crdguard.Options{})
	c.annotate(crdguard.Annotation, `"off"`)
	c.edit(addField)
	g.awaitEvent("Suspended")
	assert.Empty(t, g.writes())

	c.annotate(crdguard.Annotation, "null")
	g.awaitMetric("repairs_total", 1)

	g.counter.Reset()
	c.annotate(crdguard.Annotation, `"off"`)
	c.delete()
	g.awaitEvent("Suspended", "missing")
	assert.Empty(t, g.writes())
}

func TestObserveOnlyReportsDriftAndWritesNothing(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	g := c.guard(set, crdguard.Options{ObserveOnly: true})
	c.edit(addField)
	g.awaitEvent("Drifted", "tamperer", "extra")
	g.awaitMetric("drifted", 1)
	c.install("", set)
	g.awaitMetric("drifted", 0)
	c.delete()
	g.awaitEvent("Drifted", "missing")
	assert.Empty(t, g.counter.Requests().Writes())
}

func TestInAFightTheGuardBacksOffAndNamesTheOtherWriter(t *testing.T) {
	c := newCluster(t)
	set := c.install("", c.ship("", "size"))
	g := c.guard(set, crdguard.Options{})
	for round := 1.0; ; round++ {
		require.Less(t, round, 9.0, "the guard never backed off")
		c.edit(addField)
		g.awaitMetric("repairs_total", round)
		g.mu.Lock()
		contested := slices.ContainsFunc(g.events, func(event string) bool { return strings.HasPrefix(event, "Contested") })
		g.mu.Unlock()
		if contested {
			break
		}
	}
	g.awaitEvent("Contested", "tamperer changed")
}

func TestOnlyTheLeaderWritesAndAStandbyLearnsTheNewestRelease(t *testing.T) {
	c := newCluster(t)
	namespace := strings.Split(c.group, ".")[0]
	_, err := kubernetes.NewForConfigOrDie(server.Config()).CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	elect := manager.Options{LeaderElection: true, LeaderElectionID: "guard", LeaderElectionNamespace: namespace, LeaderElectionReleaseOnCancel: true}
	set := c.ship("", "size")
	leader := c.guardIn(server.Config(), elect, set, crdinstall.Options{}, crdguard.Options{ObserveOnly: true})
	leader.awaitEvent("Drifted", "missing")

	standby := c.guardIn(server.Config(), elect, set, crdinstall.Options{Release: "v1.0.0"}, crdguard.Options{})
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(standby.counter.Requests().For(crds), func(r testenv.Request) bool { return r.Verb == "watch" && r.Code == http.StatusOK })
	}, deadline, tick)
	c.install("v2.0.0", c.ship("", "size", "color"))
	c.delete()
	leader.stop()
	standby.awaitEvent("Yielded", "v2.0.0")
	assert.Empty(t, standby.writes())
}

func TestTheGuardTakesNoRiskyOptionFromTheInstaller(t *testing.T) {
	c := newCluster(t)
	first := c.install("v1.0.0", c.ship("", "size"))
	c.edit(addField)
	c.create("user", "extra")
	dry := c.guardAs(first, crdinstall.Options{Release: "v1.0.0", DryRun: true})
	dry.awaitEvent("Drifted")
	g := c.guardAs(first, crdinstall.Options{Release: "v1.0.0", Force: true, Downgrade: true})
	g.awaitEvent("RepairFailed", "extra would be pruned")
	c.install("v2.0.0", c.ship("", "size", "extra"))
	g.awaitEvent("Yielded", "v2.0.0")
	assert.Empty(t, dry.writes())
	assert.Empty(t, g.writes())
}
