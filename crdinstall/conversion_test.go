package crdinstall_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func TestAnothersWebhookStaysWhileTheVersionsNeedIt(t *testing.T) {
	t.Parallel()
	const length = "length: {type: integer}"
	for _, creates := range []bool{true, false} {
		c, theirs := newCluster(t), webhook(t)
		def := c.define("Widget", ver("v2", length), ver("v1", size))
		if creates {
			patched := def.DeepCopy()
			patched.Spec.Conversion = theirs
			c.mustApply(crdinstall.Options{FieldManager: "kustomize"}, patched)
		} else {
			c.install(def)
			c.edit(def, func(live *crd) { live.Spec.Conversion = theirs })
		}
		assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{}, def))
		c.create(def, "v2", "a", object{"length": 3})

		c.install(c.define("Widget", ver("v2", length+note), ver("v1", size)))
		assert.Equal(t, theirs, c.live(def).Spec.Conversion)
		c.assertSpecs(def, "v1", map[string]object{"a": {"size": int64(3)}})

		alone := c.define("Widget", ver("v2", length+note))
		c.install(alone)
		c.assertAsShipped(alone)
	}
}

func TestAWebhookGoesIfItWasOursOrIsNotNeededOrTheManifestSaysNone(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		manager, v2 string
		conversion  *apiextensionsv1.CustomResourceConversion
	}{
		"ours":          {"", sizeAndColor, nil},
		"equal schemas": {"helm", size, nil},
		"None":          {"helm", sizeAndColor, &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			def := c.define("Widget", ver("v1", size), ver("v2", tc.v2))
			def.Spec.Conversion = webhook(t)
			c.mustApply(crdinstall.Options{FieldManager: tc.manager}, def)
			def.Spec.Conversion = tc.conversion
			c.install(def)
			c.assertAsShipped(def)
		})
	}
}

func TestAWebhookThatATestServerRedirectedStays(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.define("Widget", ver("v1", size), ver("v2", size))
	def.Spec.Conversion = webhook(t)
	c.mustApply(crdinstall.Options{FieldManager: "testenv"}, def)
	def.Spec.Conversion.Webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "a", Name: "b"}}
	assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{}, def))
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

func TestAMigrationThatIsRefusedLeavesTheObjectsSafeToWrite(t *testing.T) {
	t.Parallel()
	type versions = []apiextensionsv1.CustomResourceDefinitionVersion
	v1, v2 := ver("v1", sizeAndColor), ver("v2", sizeAndColor)
	for name, tc := range map[string]struct {
		live versions
		next apiextensionsv1.CustomResourceDefinitionVersion
	}{
		"after storage moved":           {versions{v1, v2}, v2},
		"after it moved to a new one":   {versions{v1}, v2},
		"after a version was previewed": {versions{v1}, ver("v2", size)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, opts := newCluster(t), crdinstall.Options{Migrate: true}
			before, after := c.define("Widget", tc.live...), c.define("Widget", tc.next)
			after.Spec.Conversion = webhookThat(t, func(spec object) { delete(spec, "color") })
			before.Spec.Conversion = after.Spec.Conversion
			c.install(before)
			c.create(before, "v1", "red", object{"color": "red"})
			c.requireLoss(opts, after, usedBy("spec.color", "red"))

			live := c.live(before)
			require.True(t, live.Spec.Versions[0].Storage && live.Spec.Versions[0].Name == "v1")
			assert.Equal(t, len(tc.live) > 1, apihelpers.HasServedCRDVersion(live, "v2"))
			c.patch(before, "v1", "red", `{"metadata":{"labels":{"a":"b"}}}`)
			c.assertSpecs(before, "v1", map[string]object{"red": {"color": "red"}})

			after.Spec.Versions, after.Spec.Conversion = c.define("Widget", v2).Spec.Versions, webhookThat(t, func(object) {})
			c.mustApply(opts, after)
			c.assertMigrated(after, map[string]object{"red": {"color": "red"}})
		})
	}
}

func TestAMigrationNamesTheOwnersOfFieldsThatAWebhookMoves(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	v2 := ver("v2", "length: {type: integer}"+note)
	before, after := c.define("Widget", ver("v1", size+note), v2), c.define("Widget", v2)
	before.Spec.Conversion = webhook(t)
	c.install(before)
	c.age(before)
	_, err := c.objects(before, "v1").Apply(t.Context(), "a", instance(before, "v1", "a", object{"size": 3, "note": "x"}), metav1.ApplyOptions{FieldManager: "gitops"})
	require.NoError(t, err)
	for _, dryRun := range []bool{true, false} {
		results, err := c.apply(crdinstall.Options{Migrate: true, DryRun: dryRun}, after)
		require.NoError(t, err)
		assert.Contains(t, results[0].Note, "gitops (spec.size)")
		assert.NotContains(t, results[0].Note, "spec.note")
	}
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
