package children_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

// deleteOwnerWith leaves the owner to its finalizer, once the garbage collector is done.
func (e *env) deleteOwnerWith(propagation metav1.DeletionPropagation) {
	e.t.Helper()
	require.NoError(e.t, e.Other.Delete(e.t.Context(), e.owner, client.PropagationPolicy(propagation)))
	e.catchUp()
	e.owner = e.Get("shop")
}

func (e *env) deleteChildren() {
	e.t.Helper()
	for {
		err := e.kids.Delete(e.t.Context(), e.owner)
		if !errors.Is(err, children.ErrTerminating) {
			require.NoError(e.t, err)
			return
		}
		e.awaitRequeue()
	}
}

func TestADetachedChildOutlastsAForegroundDeletionAndGoesWithDelete(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &corev1.ConfigMap{}, &corev1.PersistentVolumeClaim{})
	l := list{{Object: password("a"), Once: true, Detached: true}, {Object: configMap("a", "k", "v"), Detached: true}, {Object: claim("a", "1Gi"), Detached: true}}
	_, err := e.try(l)
	require.ErrorIs(t, err, children.ErrInvalid, "nothing would delete them")

	e.addFinalizer()
	e.apply(l, created, created, created)
	e.requireRest(l)
	e.deleteOwnerWith(metav1.DeletePropagationForeground)
	e.apply(l, unchanged, unchanged, unchanged)
	e.edit(configMap("a"), `{"data":{"k":"edited"}}`)
	e.until(l, func(s children.State) bool { return s[1].Action == children.Repaired })

	if err := e.kids.Delete(t.Context(), e.owner); err != nil { // a claim's protection may hold it
		require.ErrorIs(t, err, children.ErrTerminating)
	}
	for _, child := range l {
		assert.False(t, e.exists(child.Object), child.Object)
	}
}

func TestDetachingWritesOnlyMetadataAndWaitsForNoStage(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{}, &appsv1.StatefulSet{})
	e.addFinalizer()
	attached, detached := listOf(statefulSet("a", "shop:1")), list{{Object: statefulSet("a", "shop:1"), Detached: true}}
	e.apply(attached)
	e.catchUp()
	e.apply(detached)
	e.requireRequests(1)
	assert.Empty(t, stored(e, statefulSet("a", "")).OwnerReferences)
	e.requireRest(detached)

	e.apply(attached)
	set := stored(e, statefulSet("a", ""))
	assert.True(t, metav1.IsControlledBy(set, e.owner))
	assert.NotContains(t, set.Annotations, e.opts.Domain+"/detached")
	assert.EqualValues(t, 1, set.Generation)
	e.requireRest(attached)

	e.apply(list{{Object: claim("pending", "1Gi")}, {Object: statefulSet("a", "shop:1"), Detached: true, Stage: 1}}, created, children.Waiting)
	assert.Empty(t, stored(e, statefulSet("a", "")).OwnerReferences)
}

func TestAnOwnerThatOrphansItsChildrenStillRepairsThemAndLeavesTheDetachedOnesToo(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.addFinalizer()
	l := list{{Object: configMap("a", "k", "v")}, {Object: configMap("b"), Detached: true}}
	e.apply(l)
	e.deleteOwnerWith(metav1.DeletePropagationOrphan)
	e.edit(configMap("a"), `{"data":{"k":"edited"}}`)
	e.untilAction(l, children.Repaired)
	assert.Empty(t, stored(e, configMap("a")).OwnerReferences)
	e.deleteChildren()
	assert.True(t, e.exists(configMap("a")))
	assert.True(t, e.exists(configMap("b")))

	e.remove(configMap("a")) // which showed how the owner was deleted
	e.untilAction(l, created)
	e.deleteChildren()
	assert.True(t, e.exists(configMap("a")))
	assert.True(t, e.exists(configMap("b")))
}

func TestADetachedChildIsNotCreatedForAnOwnerThatHasGone(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.addFinalizer()
	e.deleteOwnerWith(metav1.DeletePropagationBackground)
	e.Patch("shop", `{"metadata":{"finalizers":null}}`)
	e.apply(list{{Object: configMap("a"), Detached: true}}, waiting)
}
