package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func class(name string, expands bool) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: named(name), Provisioner: "example.com/disk", AllowVolumeExpansion: &expands}
}

func withStorage(name, class string) *v1alpha1.EventBus {
	bus := native(name)
	bus.Spec.Native.Storage = &v1alpha1.Storage{Size: resource.MustParse("1Gi"), StorageClassName: &class}
	return bus
}

func resize(size string) string { return `{"spec":{"native":{"storage":{"size":"` + size + `"}}}}` }

// wholeCluster has a garbage collector and volumes too, and runs the operator.
func wholeCluster(t *testing.T) *cluster {
	c := newCluster(t, testenv.NewWith(t, testenv.Options{CRDs: testenv.FS(config.CRDs), Scheme: newScheme()}))
	c.run(c.server.Config(), app.Flags{})
	return c
}

func (c *cluster) pods() (uids []types.UID) {
	var pods corev1.PodList
	require.NoError(c.t, c.server.Settle(c.t.Context()))
	require.NoError(c.t, c.List(c.t.Context(), &pods))
	for _, pod := range pods.Items {
		uids = append(uids, pod.UID)
	}
	return uids
}

func (c *cluster) capacities() (sizes []string) {
	var claims corev1.PersistentVolumeClaimList
	require.NoError(c.t, c.List(c.t.Context(), &claims))
	for _, claim := range claims.Items {
		sizes = append(sizes, claim.Status.Capacity.Storage().String())
	}
	return sizes
}

func (c *cluster) isStalled(name, cause string) action {
	bus := native(name)
	return all(c.get(bus), holds("the bus is stalled by "+cause, func() bool {
		stalled := meta.FindStatusCondition(bus.Status.Conditions, status.Stalled)
		return stalled != nil && stalled.ObservedGeneration == bus.Generation && strings.Contains(stalled.Message, cause)
	}))
}

func TestVolumesGrowWithNoServerRestartedAndOutliveTheBus(t *testing.T) {
	t.Parallel()
	c, bus := wholeCluster(t), withStorage("a", "disk")
	bus.Spec.Native.Replicas = 3
	c.do(c.create(class("disk", true)), c.create(bus), c.create(subscriber("audit", "a")))
	c.await(c.isReady("a"))
	running := c.pods()[:2]
	c.do(c.patch(bus, `{"spec":{"native":{"replicas":2}}}`))
	c.await(c.isReady("a"))

	c.do(c.patch(bus, resize("2Gi")))
	c.await(c.isReady("a"))
	assert.Equal(t, []string{"2Gi", "2Gi", "2Gi"}, c.capacities())
	assert.Equal(t, running, c.pods())

	c.do(c.patch(bus, resize("1Gi")))
	c.await(c.isStalled("a", "shrink"))
	assert.Equal(t, running, c.pods())
	assert.ErrorContains(t, c.patch(bus, resize("0"))(t.Context()), "must be a positive quantity")
	assert.ErrorContains(t, c.patch(bus, `{"spec":{"native":{"storage":{"storageClassName":"other"}}}}`)(t.Context()), "cannot change")

	c.do(c.delete(subscriber("audit", "a")), c.delete(bus))
	c.await(c.isGone(bus), c.childrenBelongTo())
	assert.Empty(t, c.pods())
	assert.Len(t, c.capacities(), 3)
}

func TestStorageCanBeAddedToABusAndRemoved(t *testing.T) {
	t.Parallel()
	c, bus := wholeCluster(t), native("a")
	c.do(c.create(class("disk", true)), c.create(bus))
	c.await(c.isReady("a"))
	for _, storage := range []string{`{"size":"1Gi","storageClassName":"disk"}`, "null"} {
		before := c.pods()
		c.do(c.patch(bus, `{"spec":{"native":{"storage":`+storage+`}}}`))
		c.await(c.isReady("a"))
		assert.NotContains(t, c.pods(), before[0])
		assert.Equal(t, []string{"1Gi"}, c.capacities())
	}
}

func TestAClassThatCannotExpandStallsTheBus(t *testing.T) {
	t.Parallel()
	c, bus, servers := wholeCluster(t), withStorage("a", "fixed"), serversOf("a")
	c.do(c.create(class("fixed", false)), c.create(bus))
	c.await(c.isReady("a"))
	c.do(c.get(servers), c.patch(bus, resize("2Gi")))
	before := servers.ResourceVersion
	c.await(c.isStalled("a", "must support resize"))
	c.do(c.get(servers))
	assert.Equal(t, before, servers.ResourceVersion)
	assert.Equal(t, []string{"1Gi"}, c.capacities())
}

func TestAForegroundDeletionLeavesTheServersToTheSubscribers(t *testing.T) {
	t.Parallel()
	c, bus, secret := wholeCluster(t), native("a"), secretOf("a")
	c.do(c.create(bus))
	c.await(c.isReady("a"))
	c.do(c.create(subscriber("audit", "a")))
	set := serversOf("a")
	c.await(c.get(set), c.get(secret), holds("they are detached", func() bool { return len(set.OwnerReferences)+len(secret.OwnerReferences) == 0 }))
	running, token := c.pods(), secret.UID

	require.NoError(t, c.Delete(t.Context(), bus, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	c.await(c.server.Settle, c.has("a", status.Ready, "False/InUse"), c.get(serviceOf("a")))
	c.do(c.get(secret))
	assert.Equal(t, token, secret.UID)
	assert.Equal(t, running, c.pods())

	c.do(c.delete(subscriber("audit", "a")))
	c.await(c.isGone(bus), c.childrenBelongTo())
}
