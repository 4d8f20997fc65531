package crdinstall_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// webhook starts a conversion webhook by which v1's size is v2's length.
func webhook(t *testing.T) *apiextensionsv1.CustomResourceConversion {
	srv := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, in := range review.Request.Objects {
			var o object
			assert.NoError(t, json.Unmarshal(in.Raw, &o))
			o["apiVersion"] = review.Request.DesiredAPIVersion
			if spec, ok := o["spec"].(object); ok {
				spec["size"], spec["length"] = spec["length"], spec["size"]
			}
			raw, err := json.Marshal(o)
			assert.NoError(t, err)
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: raw})
		}
		_ = json.NewEncoder(w).Encode(review) // the server may have hung up
	}))
	t.Cleanup(srv.Close)
	return &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig: &apiextensionsv1.WebhookClientConfig{
			URL: &srv.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw}),
		},
	}}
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
