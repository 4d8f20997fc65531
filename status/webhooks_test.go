package status_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
)

func TestARefusalByAdmissionIsReportedInItsOwnWords(t *testing.T) {
	for _, code := range []int32{404, 409, 422} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			e.Refuse(srv, "status", code, "no such ConfigMap")
			err := save(e, e.Create("w"), func(s *testfixture.Status) { s.ID = "id" })
			require.ErrorContains(t, err, "no such ConfigMap")
			require.NotErrorIs(t, err, status.ErrNoSubresource)
			require.NotErrorIs(t, err, status.ErrGone)
			require.False(t, apierrors.IsNotFound(err))
			e.RequireCost(1, 1)
		})
	}
}

// convertedCRD takes a group and a conversion. Its schemas keep every field.
const convertedCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: converteds.%[1]s}
spec:
  group: %[1]s
  names: {kind: Converted, plural: converteds}
  scope: Namespaced
  conversion: %[2]s
  versions:
  - &v1
    name: v1
    served: true
    storage: false
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - {<<: *v1, name: v2, storage: true}
`

func TestAFieldThatAConversionWebhookDropsIsNamedWithThatCause(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	conversion, err := json.Marshal(testfixture.Conversion(t, func(obj *unstructured.Unstructured) {
		unstructured.RemoveNestedField(obj.Object, "status", "note")
	}))
	require.NoError(t, err)
	group := e.Namespace + ".example.com"
	require.NoError(t, testfixture.Install(t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: fmt.Appendf(nil, convertedCRD, group, conversion)}}))
	u := e.Unstructured("Converted", "c")
	u.SetAPIVersion(group + "/v1")
	require.NoError(t, e.Other.Create(t.Context(), u))

	before := u.DeepCopy()
	require.NoError(t, unstructured.SetNestedStringMap(u.Object, map[string]string{"id": "kept", "note": "dropped"}, "status"))
	err = status.Save(t.Context(), e.Client, before, u)
	require.ErrorIs(t, err, status.ErrPruned)
	require.ErrorContains(t, err, "status.note")
	require.ErrorContains(t, err, "conversion webhook")
	require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(u), u))
	requireJSON(t, `{"id":"kept"}`, u)
}
