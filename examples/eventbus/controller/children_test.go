package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/config"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// reconcileAgain changes the spec of a bus, though not its children, and waits for the result.
func (c *cluster) reconcileAgain(bus, syncPeriod string) {
	c.t.Helper()
	c.do(c.patch(native(bus), `{"spec":{"syncPeriod":"`+syncPeriod+`"}}`))
	c.await(c.isReady(bus))
}

func TestAWebhooksImageAndAnAddedTolerationCostNoWrite(t *testing.T) {
	t.Parallel()
	const rewritten = "registry.example.com/" + natsImage
	c, servers := newCluster(t, shared), serversOf("a")
	servers.Namespace = c.namespace
	testenv.Admit(t, shared, servers, func(set *appsv1.StatefulSet) error {
		set.Spec.Template.Spec.Containers[0].Image = rewritten
		return nil
	}, testenv.AdmitOptions{})
	cfg, counter := testenv.Count(shared.Config())
	stop := c.run(cfg, app.Flags{})
	c.do(c.create(native("a")))
	c.await(c.isReady("a"))

	c.do(c.patch(servers, `{"spec":{"template":{"spec":{"tolerations":[{"key":"spot","operator":"Exists"}]}}}}`))
	c.reconcileAgain("a", "11m")
	stop()
	c.run(cfg, app.Flags{})
	c.reconcileAgain("a", "12m")
	assert.Len(t, counter.Requests().For("statefulsets").Writes(), 1, "only its creation")

	c.do(c.patch(native("a"), `{"spec":{"native":{"replicas":2}}}`))
	c.await(c.isReady("a"))
	c.do(c.get(servers))
	assert.EqualValues(t, 2, *servers.Spec.Replicas)
	assert.Equal(t, rewritten, servers.Spec.Template.Spec.Containers[0].Image)
	assert.Len(t, servers.Spec.Template.Spec.Tolerations, 1)
}

func TestServersWithAnotherImmutableFieldAreRecreatedAndKeepTheirPods(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testenv.NewWith(t, testenv.Options{CRDs: testenv.FS(config.CRDs), Scheme: newScheme()}))
	bus, secret := native("a"), secretOf("a")
	c.do(c.create(bus))
	stop := c.run(c.server.Config(), app.Flags{})
	c.await(c.isReady("a"))
	stop()
	c.do(c.get(secret), c.delete(serversOf("a")))
	old := servers(bus)
	old.Spec.Template.Annotations[secretAnnotation] = string(secret.UID)
	old.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	old.Labels = map[string]string{managedByLabel: name}
	old.OwnerReferences = []metav1.OwnerReference{c.controllerRef(bus)}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: old.Name + "-0"}}
	c.do(c.create(old), c.server.Settle, c.get(pod))
	running := pod.UID

	c.run(c.server.Config(), app.Flags{})
	replacement := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: old.Name}}
	testenv.WaitFor(t, c.server.Client(), replacement, func(set *appsv1.StatefulSet) bool { return set.UID != old.UID })
	c.await(c.isReady("a"))
	c.do(c.server.Settle, c.get(pod))
	assert.Equal(t, appsv1.ParallelPodManagement, replacement.Spec.PodManagementPolicy)
	assert.Equal(t, running, pod.UID)
	assert.True(t, metav1.IsControlledBy(pod, replacement))
}

func (c *cluster) controllerRef(owner client.Object) metav1.OwnerReference {
	kind, err := c.GroupVersionKindFor(owner)
	require.NoError(c.t, err)
	return *metav1.NewControllerRef(owner, kind)
}

func TestABusFromABackupAdoptsItsChildrenAndKeepsItsToken(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	stop := c.run(shared.Config(), app.Flags{})
	c.do(c.create(native("a")))
	c.await(c.isReady("a"))
	bus, secret := native("a"), secretOf("a")
	backup := []client.Object{secret, serviceOf("a"), serversOf("a"), bus}
	for _, obj := range backup {
		c.do(c.get(obj))
	}
	token := secret.DeepCopy().Data
	c.do(c.delete(native("a")))
	c.await(c.isGone(native("a")), c.childrenBelongTo())
	stop()

	for _, obj := range backup {
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetOwnerReferences(nil)
		obj.SetManagedFields(nil)
		c.do(c.create(obj))
	}
	c.run(shared.Config(), app.Flags{})
	c.await(c.isReady("a"))
	adopted := secretOf("a")
	c.do(c.childrenBelongTo("a"), c.get(adopted))
	assert.Equal(t, secret.UID, adopted.UID)
	assert.Equal(t, token, adopted.Data)
}
