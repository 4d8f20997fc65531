package faults

import (
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

// A real stall is a race, so a finalizer stands in for it.
func TestPurgeWakesAServerWhoseCleanupHasStalled(t *testing.T) {
	ctx := t.Context()
	s, err := startServer(ctx)
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Stop()) }()
	c, err := newClient(s.Config())
	require.NoError(t, err)
	held := widgetCRD("example.com")
	held.Finalizers = []string{"example.com/hold"}
	require.NoError(t, c.Create(ctx, held))
	require.NoError(t, s.awaitCRDs(ctx))
	at, done := path.Join(crdsPath, held.Name), make(chan error, 1)
	await := func(ok func(object) bool) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			body, err := s.rest.Get().AbsPath(at).DoRaw(ctx)
			require.NoError(t, err)
			assert.True(t, ok(decodeObject(body)))
		}, time.Minute, tick)
	}

	go func() { done <- s.purge(ctx, path.Base(crdsPath), at) }()
	await(func(crd object) bool { return crd.DeletionTimestamp != nil && len(crd.Finalizers) == 1 })
	_, err = s.rest.Patch(types.JSONPatchType).AbsPath(at, "status").Body([]byte(`[
		{"op":"test","path":"/status/conditions/2/type","value":"Terminating"},
		{"op":"replace","path":"/status/conditions/2/reason","value":"InstanceDeletionFailed"}]`)).DoRaw(ctx)
	require.NoError(t, err)
	await(func(crd object) bool { return len(crd.Annotations) > 0 })
	_, err = s.patch(ctx, at, `{"metadata":{"finalizers":null}}`)
	require.NoError(t, err)
	require.NoError(t, <-done)
}
