package children_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/children"
)

func TestATestThatCallsReconcileSeesItsOwnWritesAtOnce(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{}, &batchv1.Job{}, &appsv1.Deployment{})
	absent, _ := e.monitor("Namespaced")
	e.opts.OptionalKinds = append(e.opts.OptionalKinds, absent, custom("Plain", "", nil))
	cfg, k8sClient, opts := e.Config, e.Other, e.opts

	kids, err := children.NewDirect(cfg, k8sClient.Scheme(), &Shop{}, opts)
	require.NoError(t, err)
	r := shopReconciler{kids}
	for range 3 {
		_, err = r.Reconcile(t.Context(), e.owner)
		require.NoError(t, err)
		assert.Equal(t, "EUR", stored(e, configMap("shop")).Data["currency"])
		e.edit(configMap("shop"), `{"data":{"currency":"edited"}}`)
	}

	e.kids = kids
	state := e.apply(listOf(absent, custom("Plain", "a", nil)))
	assert.Equal(t, []children.Action{children.Skipped, created}, actions(state)[:2])
	assert.False(t, e.exists(configMap("shop")))
	e.deleteChildren()
	assert.False(t, e.exists(custom("Plain", "a", nil)))
}
