package status_test

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/status"
)

const routesCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.lists.example.com}
spec:
  group: lists.example.com
  scope: Namespaced
  names: {plural: routes, kind: Route}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: string}
          status:
            type: object
            required: [parents]
            properties:
              parents:
                type: array
                items: &item
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    ref:
                      type: object
                      properties: {port: {type: integer}, kind: {type: string, default: Gateway}}
              keyed: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: *item}
`

func TestAStaleListIsMergedAsItsSchemaNeeds(t *testing.T) {
	_, err := crdinstall.Install(t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: []byte(routesCRD)}}, crdinstall.Options{})
	require.NoError(t, err)
	for name, tc := range map[string]struct {
		read, stored, set, want string
		err                     error
	}{
		"two removals empty a required list": {
			read: "parents: [name: a, name: b]", stored: "parents: [name: b]", set: "parents: [name: a]", want: "parents: []",
		},
		"an item that the server gave a default is not added twice": {
			read: "parents: []", stored: "parents: [{name: a, ref: {port: 1}}]", set: "parents: [{name: a, ref: {port: 1}}]",
			want: "parents: [{name: a, ref: {port: 1, kind: Gateway}}]", err: status.ErrListChanged,
		},
		"an item that differs is added": {
			read: "parents: []", stored: "parents: [{name: a, ref: {port: 1}}]", set: "parents: [{name: a, ref: {port: 2}}]",
			want: "parents: [{name: a, ref: {port: 1, kind: Gateway}}, {name: a, ref: {port: 2, kind: Gateway}}]",
		},
		"an edit of an item with a key wins": {
			read: "{parents: [], keyed: [name: a]}", stored: "keyed: [{name: a, ref: {port: 1}}]", set: "{parents: [], keyed: [{name: a, ref: {port: 2}}]}",
			want: "{parents: [], keyed: [{name: a, ref: {port: 2, kind: Gateway}}]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, ctx := srv.Client(), t.Context()
			withStatus := func(route *unstructured.Unstructured, text string) *unstructured.Unstructured {
				var value map[string]any
				require.NoError(t, yaml.Unmarshal([]byte(text), &value))
				route = route.DeepCopy()
				route.Object["status"] = value
				return route
			}
			store := func(route *unstructured.Unstructured, text string) {
				value, err := yaml.ToJSON([]byte("status:\n  " + text))
				require.NoError(t, err)
				require.NoError(t, c.Status().Patch(ctx, route, client.RawPatch(types.MergePatchType, value)))
			}
			route := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "lists.example.com/v1", "kind": "Route", "spec": "x"}}
			route.SetNamespace(srv.Namespace(t))
			route.SetName("r")
			require.NoError(t, c.Create(ctx, route))
			store(route, tc.read)
			store(route.DeepCopy(), tc.stored)

			assert.ErrorIs(t, status.Save(ctx, c, route, withStatus(route, tc.set)), tc.err)
			require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(route), route))
			assert.Equal(t, withStatus(route, tc.want).Object["status"], route.Object["status"])
		})
	}
}
