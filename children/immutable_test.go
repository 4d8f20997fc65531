package children_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reconcilekit/reconcilekit/children"
)

func TestAnImmutableFieldIsNamedAndNothingIsDeleted(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &batchv1.Job{}, &corev1.Secret{}, &corev1.Service{}, &rbacv1.RoleBinding{})
	version := func(v int) list {
		d, svc, secret := deployment("a", "shop:1"), service("a"), password("a")
		d.Spec.Selector, d.Spec.Template = pods(fmt.Sprint("private", v), "shop:1")
		secret.Type = corev1.SecretType(fmt.Sprint("private", v))
		svc.Spec.ClusterIP = []string{"", "None"}[v]
		binding := &rbacv1.RoleBinding{ObjectMeta: named("a"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: fmt.Sprint("private", v)}}
		return listOf(d, job("a", fmt.Sprint("private", v)), secret, svc, binding)
	}
	e.apply(version(0))
	e.catchUp()
	state, err := e.try(version(1))
	assert.NotContains(t, err.Error(), "private", "the error shows contents")
	for i, want := range []string{"spec.selector", "spec.template", "type", "spec.clusterIPs[0]", "roleRef"} {
		immutable, ok := errors.AsType[*children.ImmutableError](state[i].Err)
		require.True(t, ok, state[i].Err)
		assert.Contains(t, immutable.Fields, want)
	}
	e.requireRequests(5)

	l := version(1)
	for i := range l {
		l[i].Recreate = true
	}
	e.apply(l, recreated, recreated, recreated, recreated, recreated)
	e.requireRest(l)
}

func TestAStatefulSetIsRecreatedAndKeepsItsPods(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	set := statefulSet("a", "shop:1")
	l := list{{Object: set, Recreate: true, KeepPods: true}}
	e.apply(l)
	pod := e.dependent(set, "apps/v1", "StatefulSet")

	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	e.apply(l, recreated)
	e.until(l, children.State.Ready)
	require.NoError(t, server.Settle(t.Context()))
	assert.Equal(t, appsv1.ParallelPodManagement, stored(e, set).Spec.PodManagementPolicy)
	assert.True(t, e.exists(pod))
}

func TestAChangedClaimTemplateNeedBlockNoOtherChange(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	version := func(image, size string) *appsv1.StatefulSet {
		set := statefulSet("a", image)
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim("data", size)}
		return set
	}
	e.apply(listOf(version("shop:1", "1Gi")))
	e.requireRest(listOf(version("shop:1", "1Gi")))
	next := version("shop:2", "2Gi")
	e.apply(list{{Object: next, HandOver: []string{"spec.volumeClaimTemplates"}}}, updated)
	assert.Equal(t, "shop:2", stored(e, next).Spec.Template.Spec.Containers[0].Image)

	e.until(list{{Object: next, Recreate: true, KeepPods: true}}, children.State.Ready)
	assert.Equal(t, "2Gi", stored(e, next).Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())
}

func TestARefusedReplacementDeletesNothing(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	l := list{{Object: d, Recreate: true}}
	e.apply(l)
	before := stored(e, d)

	d.Spec.Selector.MatchLabels["app"] = "matches-no-pod"
	_, err := e.try(l)
	require.ErrorContains(t, err, "its replacement is refused")
	d.Spec.Selector.MatchLabels["app"], d.Spec.Replicas = "a", new(int32(-1))
	_, err = e.try(l)
	require.ErrorContains(t, err, "spec.replicas")
	assert.Equal(t, before.UID, stored(e, d).UID)
	assert.Equal(t, before.Spec, stored(e, d).Spec)
}
