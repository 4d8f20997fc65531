package crdinstall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

func TestDeleteRefusesTheWholeSetWhileOneCRDHasInstances(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	empty, used := c.define("Gadget", ver("v1", size)), c.widgets(size)
	set := c.set(empty, used)
	c.install(empty, used)
	c.create(used, "v1", "precious", object{})

	c.counter.Reset()
	_, err := c.installer(crdinstall.Options{}).Delete(t.Context(), set)
	require.ErrorIs(t, err, crdinstall.ErrHasInstances)
	assert.ErrorContains(t, err, namespace+"/precious")
	results, err := c.installer(crdinstall.Options{Force: true, DryRun: true}).Delete(t.Context(), set)
	require.NoError(t, err)
	assert.Equal(t, crdinstall.Deleted, results[1].Action)
	assert.Empty(t, c.writes())
	assert.Nil(t, c.live(empty).DeletionTimestamp)
	c.assertSpecs(used, "v1", map[string]object{"precious": {}})

	installer := c.installer(crdinstall.Options{Force: true})
	for _, want := range []crdinstall.Action{crdinstall.Deleted, crdinstall.Absent} {
		results, err = installer.Delete(t.Context(), set)
		require.NoError(t, err)
		for _, result := range results {
			assert.Equal(t, want, result.Action)
			_, err = c.crds.Get(t.Context(), result.Name, metav1.GetOptions{})
			assert.True(t, apierrors.IsNotFound(err), "Delete waits")
		}
		found, err := installer.Exists(t.Context(), schema.GroupVersionKind{Group: c.group, Version: "v1"})
		require.NoError(t, err)
		assert.False(t, found)
	}
}

func TestDeleteSparesAReplacementThatItHasNotChecked(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size)
	c.install(def)
	rival := c.installer(crdinstall.Options{})
	c.before(isWrite, func() {
		_, err := rival.Delete(t.Context(), c.set(def))
		assert.NoError(t, err)
		_, err = rival.Apply(t.Context(), c.set(def))
		assert.NoError(t, err)
	})
	_, err := c.installer(crdinstall.Options{}).Delete(t.Context(), c.set(def))
	require.NoError(t, err)
	assert.Nil(t, c.live(def).DeletionTimestamp)
}
