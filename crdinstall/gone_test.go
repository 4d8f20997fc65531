package crdinstall_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// terminating installs a CRD and leaves it in deletion, with this reason in its
// Terminating condition. A real stall is a race, so a finalizer stands in for it.
func (c *cluster) terminating(reason string) *crd {
	c.t.Helper()
	def := c.widgets(size)
	def.Finalizers = []string{"example.com/hold"}
	c.install(def)
	c.assertSpecs(def, "v1", map[string]object{}) // with its cache filled, the server cleans up at once
	require.NoError(c.t, c.crds.Delete(c.t.Context(), def.Name, metav1.DeleteOptions{}))
	require.Eventually(c.t, func() bool { return slices.Equal(c.live(def).Finalizers, def.Finalizers) }, deadline, tick)
	at := fmt.Sprintf("/status/conditions/%d", len(c.live(def).Status.Conditions)-1)
	patch := fmt.Sprintf(`[{"op":"test","path":"%s/type","value":"Terminating"},
		{"op":"replace","path":%[1]q,"value":{"type":"Terminating","status":"True","reason":%q,"message":"no storage"}}]`, at, reason)
	_, err := c.crds.Patch(c.t.Context(), def.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{}, "status")
	require.NoError(c.t, err)
	c.counter.Reset()
	return def
}

func TestDeleteWakesAServerWhoseCleanupHasStalled(t *testing.T) {
	t.Parallel()
	for _, reason := range []string{"InstanceDeletionFailed", "InstanceDeletionCheck"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			def := c.terminating(reason)
			stalled := c.live(def).ResourceVersion
			installer, set, done := c.installer(crdinstall.Options{}), c.set(def), make(chan error, 1)
			go func() {
				_, err := installer.Delete(t.Context(), set)
				done <- err
			}()

			require.Eventually(t, func() bool { return c.live(def).ResourceVersion != stalled }, deadline, tick, "only a change wakes the server")
			reads := func() int { return len(c.counter.Requests().Reads()) }
			before := reads()
			require.Eventually(t, func() bool { return reads() > before+3 }, deadline, tick)
			c.edit(def, func(live *crd) { live.Finalizers = nil })
			require.NoError(t, <-done)
			assert.Len(t, c.writes(), 1)
		})
	}
}

func TestDeleteLeavesACleanupThatIsUnderWay(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.terminating("InstanceDeletionInProgress")
	_, err := c.installer(crdinstall.Options{WaitTimeout: 3 * time.Second}).Delete(t.Context(), c.set(def))
	require.ErrorIs(t, err, crdinstall.ErrTerminating)
	assert.Empty(t, c.writes())
}

func TestApplyReportsAStalledCleanupAndDeletesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	_, err := c.apply(crdinstall.Options{WaitTimeout: 3 * time.Second}, c.terminating("InstanceDeletionFailed"))
	require.ErrorIs(t, err, crdinstall.ErrTerminating)
	assert.ErrorContains(t, err, "clean-up failed (no storage); annotate the CRD")
	assert.Empty(t, c.writes())
}
