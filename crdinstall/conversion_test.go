package crdinstall_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// webhook starts a conversion webhook by which v1's size is v2's length.
func webhook(t *testing.T) *apiextensionsv1.CustomResourceConversion {
	return webhookThat(t, func(spec object) { spec["size"], spec["length"] = spec["length"], spec["size"] })
}

func webhookThat(t *testing.T, convert func(spec object)) *apiextensionsv1.CustomResourceConversion {
	return testfixture.Conversion(t, func(obj *unstructured.Unstructured) {
		if spec, ok := obj.Object["spec"].(object); ok {
			convert(spec)
		}
	})
}

func caBundle(def *crd) *[]byte { return &def.Spec.Conversion.Webhook.ClientConfig.CABundle }

func TestAnInjectedCABundleSurvivesUntilTheWebhookIsDropped(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size)
	def.Spec.Conversion = webhook(t)
	injected := *caBundle(def)
	*caBundle(def) = []byte("\n")
	// Sent as it is, the placeholder keeps the CRD from being established.
	_, err := c.crds.Create(t.Context(), def, metav1.CreateOptions{})
	require.NoError(t, err)
	c.install(def)
	assert.Empty(t, *caBundle(c.live(def)))

	c.edit(def, func(live *crd) { *caBundle(live) = injected })
	assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{}, def))
	def.Spec.Versions = c.widgets(sizeAndColor).Spec.Versions
	assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{}, def))
	assert.Equal(t, injected, *caBundle(c.live(def)))

	def.Spec.Conversion = nil
	c.install(def)
	c.assertAsShipped(def)
}

func TestAShippedCABundleWinsUnlessTheCRDAsksForInjection(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size)
	def.Spec.Conversion = webhook(t)
	other, _, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)
	c.install(def)

	c.edit(def, func(live *crd) { *caBundle(live) = other })
	c.install(def)
	c.assertAsShipped(def)

	c.edit(def, func(live *crd) {
		*caBundle(live), live.Annotations = other, map[string]string{"cert-manager.io/inject-ca-from": "a/b"}
	})
	assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{}, def))
}

func TestKeepConversionLeavesAllOfIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	opts, theirs := crdinstall.Options{KeepConversion: true}, webhook(t)
	def := c.widgets(size)
	c.mustApply(opts, def)
	c.edit(def, func(live *crd) { live.Spec.Conversion = theirs })

	assert.Equal(t, crdinstall.Unchanged, c.mustApply(opts, def))
	assert.Equal(t, crdinstall.Updated, c.mustApply(opts, c.widgets(sizeAndColor)))
	assert.Equal(t, theirs, c.live(def).Spec.Conversion)
}

func TestMigrationConvertsThroughAWebhookEvenIfTheManifestDropsIt(t *testing.T) {
	t.Parallel()
	for _, keeps := range []bool{true, false} {
		c := newCluster(t)
		before, after := c.define("Widget", ver("v1", size), ver("v2", "length: {type: integer}")), c.define("Widget", ver("v2", "length: {type: integer}"))
		before.Spec.Conversion = webhook(t)
		if keeps {
			after.Spec.Conversion = before.Spec.Conversion
		}
		c.install(before)
		c.create(before, "v1", "a", object{"size": 3})

		assert.Equal(t, crdinstall.Migrated, c.mustApply(crdinstall.Options{Migrate: true}, after))
		c.assertAsShipped(after)
		c.assertSpecs(after, "v2", map[string]object{"a": {"length": int64(3)}})
	}
}

func TestAMigrationThatLosesAFieldInTheWebhookIsRefused(t *testing.T) {
	t.Parallel()
	v1, v2 := ver("v1", sizeAndColor), ver("v2", size)
	type versions = []apiextensionsv1.CustomResourceDefinitionVersion
	for name, tc := range map[string]struct {
		live        versions
		moved       bool
		wantStorage string
	}{
		"storage has not moved": {versions{v1, v2}, false, "v1"},
		"storage has moved":     {versions{v1, v2}, true, "v2"},
		"the version is new":    {versions{v1}, false, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			before, moved, after := c.define("Widget", tc.live...), c.define("Widget", v2, v1), c.define("Widget", v2)
			after.Spec.Conversion = webhookThat(t, func(object) {})
			before.Spec.Conversion, moved.Spec.Conversion = after.Spec.Conversion, after.Spec.Conversion
			c.install(before)
			c.create(before, "v1", "plain", object{"size": 1})
			c.create(before, "v1", "red", object{"color": "red"})
			if tc.moved {
				c.install(moved)
				require.Eventually(t, func() bool {
					o, err := c.objects(before, "v1").Patch(t.Context(), "red", types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
					return err == nil && len(o.Object["spec"].(object)) == 0
				}, deadline, tick)
			}

			c.requireLoss(crdinstall.Options{Migrate: true}, after, usedBy("spec.color", "red"))
			storage, err := apihelpers.GetCRDStorageVersion(c.live(after))
			require.NoError(t, err)
			assert.Equal(t, tc.wantStorage, storage)
			c.assertSpecs(before, "v1", map[string]object{"plain": {"size": int64(1)}, "red": {"color": "red"}})

			c.mustApply(crdinstall.Options{Migrate: true, Force: true}, after)
			c.assertMigrated(after, map[string]object{"plain": {"size": int64(1)}, "red": {}})
		})
	}
}

func TestAWebhookThatDropsAFieldOfBothVersionsStopsTheRewrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before, after := c.define("Widget", ver("v1", sizeAndColor), ver("v2", sizeAndColor)), c.define("Widget", ver("v2", sizeAndColor))
	after.Spec.Conversion = webhookThat(t, func(spec object) { delete(spec, "color") })
	before.Spec.Conversion = after.Spec.Conversion
	c.install(before)
	c.create(before, "v1", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{Migrate: true, SettleTime: 2 * time.Second}, after, usedBy("spec.color", "red"))
	c.assertSpecs(before, "v1", map[string]object{"red": {"color": "red"}})
}

func TestWithAWebhookAServedVersionMayNotDropAUsedField(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before, after := c.define("Widget", ver("v1", size), ver("v2", "length: {type: integer}")), c.define("Widget", ver("v1", size), ver("v2", ""))
	before.Spec.Conversion = webhook(t)
	after.Spec.Conversion = before.Spec.Conversion
	c.install(before)
	c.create(before, "v1", "a", object{"size": 3})
	c.requireLoss(crdinstall.Options{}, after, usedBy("spec.length", "a"))
}

func TestAShippedWebhookThatIsDownIsNotDroppedUnchecked(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before := c.define("Widget", ver("v1", size), ver("v2", "length: {type: integer}"))
	after := before.DeepCopy()
	before.Spec.Conversion = webhook(t)
	c.install(before)
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "widgets" {
			return reply(http.StatusInternalServerError)
		}
		return send()
	})
	_, err := c.apply(crdinstall.Options{}, after)
	require.ErrorContains(t, err, "is the conversion webhook up?")
	assert.Empty(t, c.writes())
}
