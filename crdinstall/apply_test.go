package crdinstall_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

func TestNewRejectsMistakesInSetUp(t *testing.T) {
	_, err := crdinstall.New(nil, crdinstall.Options{})
	require.Error(t, err)
	_, err = crdinstall.New(&rest.Config{}, crdinstall.Options{Release: "latest"})
	require.ErrorContains(t, err, "semantic version")
	_, err = crdinstall.New(&rest.Config{}, crdinstall.Options{WaitTimeout: -1})
	require.ErrorContains(t, err, "negative")
	_, err = newCluster(t).installer(crdinstall.Options{}).Apply(t.Context(), nil)
	require.ErrorContains(t, err, "no CRD")
}

func TestAClientBuiltBeforeApplyCanCreateAnInstanceAtOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	early, err := client.New(c.srv.Config(), client.Options{})
	require.NoError(t, err)
	def := c.define("Widget", ver("v1", size), ver("v2", size))

	assert.Equal(t, crdinstall.Created, c.mustApply(crdinstall.Options{}, def))

	o := instance(def, "v2", "a", object{})
	o.SetNamespace(namespace)
	require.NoError(t, early.Create(t.Context(), o))
	assert.Len(t, c.writes(), 1)
	assert.Empty(t, c.live(def).OwnerReferences)
}

func TestAnUnchangedCRDCostsOneReadAndNoWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// All of this the server defaults, rounds or leaves out.
	set := mustLoad(t, strings.ReplaceAll(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.GROUP, creationTimestamp: null, labels: {}}
spec:
  group: GROUP
  scope: Cluster
  preserveUnknownFields: false
  names: {kind: Widget, plural: widgets, shortNames: [], singular: ""}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: b, path: null}}}}
  versions:
  - name: v1
    served: yes
    storage: true
    deprecated: false
    subresources: {status: {}, scale: null}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .size, priority: 0, description: ""}]
    schema:
      openAPIV3Schema:
        type: object
        required: []
        properties:
          size: {type: number, default: 0.0, minimum: 0, maximum: 9007199254740993, nullable: false, description: ""}
          properties: {type: object, properties: {}, default: {}}
          tags: {type: array, items: {type: string, enum: ["", "<a>"], pattern: ""}, x-kubernetes-validations: []}
`, "GROUP", c.group))
	installer := c.installer(crdinstall.Options{Release: "v1.0.0"})
	_, err := installer.Apply(t.Context(), set)
	require.NoError(t, err)

	c.counter.Reset()
	results, err := installer.Apply(t.Context(), set)
	require.NoError(t, err)
	assert.Equal(t, []crdinstall.Result{{Name: "widgets." + c.group, Action: crdinstall.Unchanged, Release: "v1.0.0"}}, results)
	assert.Len(t, c.counter.Requests().For(crds), 1)
	assert.Empty(t, c.writes())
}

func TestA300KBSchemaIsInstalled(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var properties []string
	for i := range 300 {
		properties = append(properties, fmt.Sprintf("f%d: {type: string, description: %s}", i, strings.Repeat("x", 1024)))
	}
	def := c.widgets(strings.Join(properties, ","))
	c.install(def)
	c.assertAsShipped(def)
	assert.Empty(t, withoutDigest(c.live(def).Annotations))
}

func TestApplyRemovesWhatAnotherWriterAddedToTheSpecAndKeepsItsMetadata(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def, other := c.widgets(size), c.define("Gadget", ver("v1", size))
	def.Labels = map[string]string{"kept": "1", "retired": "1"}
	c.install(def, other)
	c.edit(def, func(live *crd) {
		live.Spec.Names.ShortNames = []string{"w"}
		live.Spec.Versions[0].Deprecated = true
		live.Labels["kept"], live.Labels["theirs"] = "edited", "1"
		live.Annotations = map[string]string{"note": "theirs"}
		live.Finalizers = []string{"example.com/theirs"}
	})

	delete(def.Labels, "retired")
	results, err := c.apply(crdinstall.Options{}, def)
	require.NoError(t, err)
	assert.Equal(t, []string{"metadata.labels.kept", "metadata.labels.retired", "spec.names.shortNames", "spec.versions[0].deprecated"}, results[0].Changes)
	c.assertAsShipped(def)
	live := c.live(def)
	assert.Equal(t, map[string]string{"kept": "1", "theirs": "1"}, live.Labels)
	assert.Equal(t, map[string]string{"note": "theirs"}, withoutDigest(live.Annotations))
	assert.Equal(t, []string{"example.com/theirs"}, live.Finalizers)
	c.assertAsShipped(other)
}

func TestOlderCodeLeavesANewerCRDAndItsDataAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	older, newer := c.widgets(size), c.widgets(sizeAndColor)
	c.mustApply(crdinstall.Options{Release: "v1.10.0"}, newer)
	c.create(newer, "v1", "a", object{"color": "red"})

	for _, release := range []string{"v1.9.0", "1.10.0-rc.1", ""} {
		results, err := c.apply(crdinstall.Options{Release: release}, older)
		require.NoError(t, err)
		assert.Equal(t, crdinstall.Yielded, results[0].Action)
		assert.Equal(t, "v1.10.0", results[0].Release)
		assert.Empty(t, c.writes())
	}
	_, err := c.objects(newer, "v1").Patch(t.Context(), "a", types.MergePatchType, []byte(`{"spec":{"size":1}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	c.assertSpecs(newer, "v1", map[string]object{"a": {"color": "red", "size": int64(1)}})

	_, err = c.apply(crdinstall.Options{Release: "v1.9.0", Downgrade: true}, older)
	require.ErrorAs(t, err, new(*crdinstall.DataLossError), "Downgrade does not imply Force")
	c.mustApply(crdinstall.Options{Release: "v1.9.0", Downgrade: true, Force: true}, older)
	c.assertAsShipped(older)
	assert.Equal(t, "v1.9.0", c.live(older).Annotations[crdinstall.ReleaseAnnotation])
}

func TestAHigherReleaseOfAnEqualSpecCostsOneWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size)
	c.mustApply(crdinstall.Options{Release: "v1.0.0"}, def)
	assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{Release: "1.0.0+build.7"}, def))
	assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{Release: "v1.0.1"}, def))
	assert.Len(t, c.writes(), 1)
	assert.Equal(t, "v1.0.1", c.live(def).Annotations[crdinstall.ReleaseAnnotation])
}

func TestANewerReleaseThatLandsJustBeforeTheWriteWins(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(c.widgets(""))
	newer, rival := c.widgets(sizeAndColor), c.installer(crdinstall.Options{Release: "v2.0.0"})
	c.before(isWrite, func() {
		_, err := rival.Apply(t.Context(), c.set(newer))
		assert.NoError(t, err)
	})
	assert.Equal(t, crdinstall.Yielded, c.mustApply(crdinstall.Options{Release: "v1.0.0"}, c.widgets(size)))
	c.assertAsShipped(newer)
}

func TestFiveInstallersAtOnceAllSucceed(t *testing.T) {
	t.Parallel()
	for name, releases := range map[string][]int{"one release": {4, 4, 4, 4, 4}, "five releases": {2, 0, 4, 1, 3}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			ship := func(release int) []*crd {
				properties := fmt.Sprintf("size: {type: integer, description: r%d}", release)
				return []*crd{c.widgets(properties), c.define("Gadget", ver("v1", properties)), c.define("Gizmo", ver("v1", properties))}
			}
			var wg sync.WaitGroup
			for _, release := range releases {
				installer, set := c.installer(crdinstall.Options{Release: fmt.Sprintf("v1.%d.0", release)}), c.set(ship(release)...)
				wg.Go(func() {
					_, err := installer.Apply(t.Context(), set)
					assert.NoError(t, err)
				})
			}
			wg.Wait()
			for _, def := range ship(4) {
				c.assertAsShipped(def)
			}
		})
	}
}

func TestTheCRDsOfASetAreWrittenInParallel(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var arrived atomic.Int64
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isWrite(req) {
			arrived.Add(1)
			assert.Eventually(t, func() bool { return arrived.Load() >= 2 }, deadline, tick, "no write began while the first was in flight")
		}
		return send()
	})
	c.install(c.widgets(size), c.define("Gadget", ver("v1", size)))
	assert.Len(t, c.writes(), 2)
}

func TestOneBadCRDKeepsTheWholeSetFromBeingWritten(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ old, new, want string }{
		"invalid schema":        {`"type":"string"`, `"type":"text"`, "Unsupported value"},
		"misspelt field":        {`"scope"`, `"scpoe":"x","scope"`, `unknown field "spec.scpoe"`},
		"misspelt in metadata":  {`"metadata":{`, `"metadata":{"lables":{"a":"b"},`, `unknown field "metadata.lables"`},
		"misspelt inside items": {`"type":"string"`, `"type":"string","maxLenght":3`, "items.maxLenght"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			bad := strings.Replace(c.text(c.widgets("tags: {type: array, items: {type: string}}")), tc.old, tc.new, 1)
			results, err := c.installer(crdinstall.Options{}).Apply(t.Context(), mustLoad(t, c.text(c.define("Gadget", ver("v1", size)))+bad))
			var fault *crdinstall.ManifestError
			require.ErrorAs(t, err, &fault)
			assert.ErrorContains(t, err, tc.want)
			assert.Equal(t, "crds.yaml", fault.File)
			assert.Equal(t, 2, fault.Document)
			assert.Equal(t, crdinstall.Skipped, results[0].Action)
			assert.Equal(t, crdinstall.Failed, results[1].Action)
			assert.Empty(t, c.writes())
		})
	}
}

func TestANameHeldByAnotherCRDIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	holder := c.define("Gadget", ver("v2", size))
	holder.Spec.Names.ShortNames = []string{"g"}
	c.install(holder)

	sameKind, sameShortName := c.widgets(size), c.widgets(size)
	sameKind.Spec.Names.Kind, sameShortName.Spec.Names.ShortNames = "Gadget", []string{"g"}
	for _, def := range []*crd{sameKind, sameShortName} {
		_, err := c.apply(crdinstall.Options{}, def)
		require.ErrorIs(t, err, crdinstall.ErrNameConflict)
		assert.ErrorContains(t, err, holder.Name)
		assert.Empty(t, c.writes())
	}

	// The holder is slow to give the name up: its heir is refused, and checked anew.
	holder.Spec.Names.ShortNames = nil
	c.before(func(req apirequest.Request) bool { return isWrite(req) && req.Name == holder.Name }, func() {
		assert.Eventually(t, func() bool { return len(c.counter.Requests().For(crds).Reads()) > 6 }, deadline, tick)
	})
	c.install(holder, sameShortName)
	assert.Equal(t, []string{"g"}, c.live(sameShortName).Status.AcceptedNames.ShortNames, "a name can move within a set")
}

func TestNamesThatTheServerRefusesFailWithoutWaitingForTheDeadline(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	holder, def := c.define("Gadget", ver("v1", size)), c.widgets(size)
	holder.Spec.Names.ListKind = "WidgetList" // which discovery does not show
	c.install(holder)

	_, err := c.apply(crdinstall.Options{}, def)
	require.ErrorIs(t, err, crdinstall.ErrNameConflict)
	assert.ErrorContains(t, err, "WidgetList")
	skews, err := c.installer(crdinstall.Options{}).Check(t.Context(), c.set(def))
	require.NoError(t, err)
	assert.Equal(t, crdinstall.NotEstablished, skews[0].State)

	def.Spec.Names.ListKind = "Widgets"
	c.install(def)
}

func TestTheWaitForDiscoveryHasADeadline(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "" {
			return reply(http.StatusNotFound)
		}
		return send()
	})
	_, err := c.apply(crdinstall.Options{WaitTimeout: 200 * time.Millisecond}, c.widgets(size))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "not served in time")
}

func TestATerminatingCRDIsReportedWithWhatHoldsItOrWaitedOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size)
	c.install(def)
	c.create(def, "v1", "stuck", object{})
	setFinalizers := func(list string) {
		_, err := c.objects(def, "v1").Patch(t.Context(), "stuck", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
		assert.NoError(t, err)
	}
	setFinalizers(`["example.com/hold"]`)
	c.assertSpecs(def, "v1", map[string]object{"stuck": {}}) // with its cache filled, the server's clean-up cannot stall
	uid := c.live(def).UID
	require.NoError(t, c.crds.Delete(t.Context(), def.Name, metav1.DeleteOptions{}))

	_, err := c.apply(crdinstall.Options{WaitTimeout: 200 * time.Millisecond}, def)
	require.ErrorIs(t, err, crdinstall.ErrTerminating)
	assert.ErrorContains(t, err, namespace+"/stuck (finalizers example.com/hold)")

	c.before(func(req apirequest.Request) bool { return req.DryRun }, func() { setFinalizers("null") })
	assert.Equal(t, crdinstall.Created, c.mustApply(crdinstall.Options{}, def))
	assert.NotEqual(t, uid, c.live(def).UID)
}

func TestADryRunReportsThePlanAndWritesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	same, fresh := c.define("Ant", ver("v1", size)), c.define("Bee", ver("v1", size))
	c.install(same, c.define("Cat", ver("v1", size)), c.define("Dog", ver("v1", size)))

	var reported []crdinstall.Action
	opts := crdinstall.Options{DryRun: true, Migrate: true, Progress: func(r crdinstall.Result) { reported = append(reported, r.Action) }}
	c.mustApply(opts, same, fresh, c.define("Cat", ver("v1", sizeAndColor)), c.define("Dog", ver("v2", size)))
	assert.Equal(t, []crdinstall.Action{crdinstall.Unchanged, crdinstall.Created, crdinstall.Updated, crdinstall.Migrated}, reported)
	assert.Empty(t, c.writes())
	_, err := c.crds.Get(t.Context(), fresh.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
}

func withoutDigest(annotations map[string]string) map[string]string {
	delete(annotations, "reconcilekit.dev/applied")
	return annotations
}
