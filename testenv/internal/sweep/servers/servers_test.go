package servers

import (
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/crds"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

const crdsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// A real stall is a race, so a finalizer stands in for it.
func TestPurgeWakesAServerWhoseCleanupHasStalled(t *testing.T) {
	ctx := t.Context()
	s, err := start(ctx, testenv.Options{Controllers: testenv.NoControllers})
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Stop()) }()
	held := &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(t, yaml.Unmarshal([]byte(`
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`), held))
	held.Finalizers = []string{"example.com/hold"}
	require.NoError(t, s.Client().Create(ctx, held))
	require.NoError(t, crds.AwaitReady(ctx, s.Config()))
	at, done := path.Join(crdsPath, held.Name), make(chan error, 1)
	await := func(ok func(wire.Object) bool) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			body, err := s.rest.Get().AbsPath(at).DoRaw(ctx)
			require.NoError(t, err)
			assert.True(t, ok(wire.Decode(body)))
		}, time.Minute, 10*time.Millisecond)
	}

	go func() { done <- s.Purge(ctx, path.Base(crdsPath), at) }()
	await(func(crd wire.Object) bool { return crd.DeletionTimestamp != nil && len(crd.Finalizers) == 1 })
	_, err = s.rest.Patch(types.JSONPatchType).AbsPath(at, "status").Body([]byte(`[
		{"op":"test","path":"/status/conditions/2/type","value":"Terminating"},
		{"op":"replace","path":"/status/conditions/2/reason","value":"InstanceDeletionFailed"}]`)).DoRaw(ctx)
	require.NoError(t, err)
	await(func(crd wire.Object) bool { return len(crd.Annotations) > 0 })
	_, err = s.Patch(ctx, at, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
	require.NoError(t, err)
	require.NoError(t, <-done)
}

func TestAFurtherServerMustSaveMoreTimeThanItsStartTakes(t *testing.T) {
	embedded, binaries := Pool{startTime: time.Second}, Pool{startTime: 5 * time.Second, real: true}
	assert.Equal(t, 1, embedded.SizeFor(2*time.Second))
	assert.Equal(t, 3, embedded.SizeFor(10*time.Second))
	assert.Equal(t, 8, embedded.SizeFor(time.Hour))
	assert.Equal(t, 1, binaries.SizeFor(10*time.Second))
	assert.Equal(t, 4, binaries.SizeFor(time.Hour))
}
