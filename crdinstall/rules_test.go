package crdinstall_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// held leaves an object with this spec in deletion, and returns a stricter CRD.
func (c *cluster) held(spec object, tighten func(root, spec *apiextensionsv1.JSONSchemaProps)) *crd {
	const properties = size + ", values: {type: object, " + preserve + ": true}"
	before, after := c.widgets(properties), c.widgets(properties+", marker: {type: string, default: new}")
	root := after.Spec.Versions[0].Schema.OpenAPIV3Schema
	inner := root.Properties["spec"]
	root.Properties["extra"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	tighten(root, &inner)
	root.Properties["spec"] = inner
	c.install(before)
	c.create(before, "v1", "held", spec)
	c.patch(before, "v1", "held", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	require.NoError(c.t, c.objects(before, "v1").Delete(c.t.Context(), "held", metav1.DeleteOptions{}))
	return after
}

func requireSize(_, spec *apiextensionsv1.JSONSchemaProps) { spec.Required = []string{"size"} }

func TestStricterValidationIsRefusedJustIfTheServerWouldThenKeepAFinalizer(t *testing.T) {
	t.Parallel()
	freeForm := object{"values": object{"a": "secret"}}
	rule := func(_, spec *apiextensionsv1.JSONSchemaProps) {
		spec.XValidations = apiextensionsv1.ValidationRules{{Rule: "has(self.size)"}}
	}
	for name, tc := range map[string]struct {
		spec    object
		tighten func(root, spec *apiextensionsv1.JSONSchemaProps)
		field   string
	}{
		"required, beside a free-form field": {freeForm, requireSize, "spec.size (Required value)"},
		"a rule, beside a free-form field":   {freeForm, rule, "spec (Invalid value)"},
		"required at the root":               {object{}, func(root, _ *apiextensionsv1.JSONSchemaProps) { root.Required = []string{"extra"} }, "extra (Required value)"},
		"required, and overlooked":           {object{}, requireSize, ""},
		"required, and there":                {object{"size": 1, "values": object{"a": "b"}}, requireSize, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			after := c.held(tc.spec, tc.tighten)
			_, err := c.apply(crdinstall.Options{}, after)
			if tc.field != "" {
				require.ErrorIs(t, err, crdinstall.ErrUnwritable)
				assert.ErrorContains(t, err, namespace+"/held would be refused for "+tc.field)
				assert.NotContains(t, err.Error(), "secret")
				assert.Empty(t, c.writes())
				_, err = c.apply(crdinstall.Options{Force: true}, after)
			}
			require.NoError(t, err)

			require.Eventually(t, func() bool {
				o, err := c.objects(after, "v1").Get(t.Context(), "held", metav1.GetOptions{})
				return err == nil && o.Object["spec"].(object)["marker"] != nil
			}, deadline, tick, "the server has the new schema")
			_, err = c.objects(after, "v1").Patch(t.Context(), "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			assert.Equal(t, tc.field != "", apierrors.IsInvalid(err), "%v", err)
		})
	}
}

func TestStricterValidationNeedsNoListAndCostsNothingOnceItIsLive(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusForbidden, http.StatusBadRequest} {
		c := newCluster(t)
		after, lists := c.held(object{}, requireSize), 0
		c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if req.Resource == "widgets" {
				lists++
				return reply(code)
			}
			return send()
		})
		assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{}, after))
		assert.Equal(t, crdinstall.Unchanged, c.mustApply(crdinstall.Options{}, after))
		assert.Equal(t, 1, lists)
	}
}
