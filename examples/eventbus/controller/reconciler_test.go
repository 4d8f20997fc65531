package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// operate starts the operator, with the native bus "a" Ready.
func operate(t *testing.T) (*cluster, *testenv.Counter) {
	c := newCluster(t, shared)
	cfg, counter := testenv.Count(c.server.Config())
	c.run(cfg, app.Flags{})
	c.do(c.create(native("a")))
	c.await(c.isReady("a"))
	return c, counter
}

func TestNativeBusIsReadyOnlyWhileConfiguredAndDeployed(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	bus, secret := native("a"), secretOf("a")
	c.do(c.childrenBelongTo("a"), c.has("a", v1alpha1.Deployed, "True/RolledOut"), c.get(bus), c.get(secret))
	assert.Equal(t, "nats://eventbus-a."+c.namespace+".svc:4222", bus.Status.URL)
	assert.Equal(t, secret.Name, bus.Status.AuthSecret)
	assert.Equal(t, bus.Generation, bus.Status.ObservedGeneration)
	assert.GreaterOrEqual(t, len(secret.Data[v1alpha1.TokenKey]), 26)

	servers := serversOf("a")
	c.do(c.rollOut("a", testenv.RolloutHeld), c.patch(bus, `{"spec":{"native":{"replicas":3}}}`))
	c.await(c.has("a", status.Ready, "False/RollingOut"))
	c.do(c.has("a", v1alpha1.Configured, "True/Native"), c.has("a", status.Reconciling, "True/RollingOut"), c.get(servers))
	assert.EqualValues(t, 3, *servers.Spec.Replicas)
	c.do(c.rollOut("a", testenv.RolloutComplete))
	c.await(c.isReady("a"))

	c.do(c.rollOut("a", testenv.RolloutFailed))
	c.await(c.has("a", status.Ready, "False/RollingOut"))
}

func TestScalingRestartsNoServer(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	before, after := serversOf("a"), serversOf("a")
	c.do(c.get(before), c.patch(native("a"), fmt.Sprintf(`{"spec":{"native":{"replicas":%d}}}`, maxServers)))
	c.await(c.isReady("a"))
	c.do(c.get(after))
	assert.EqualValues(t, maxServers, *after.Spec.Replicas)
	assert.Equal(t, before.Spec.Template, after.Spec.Template)
	assert.Error(t, c.patch(native("a"), fmt.Sprintf(`{"spec":{"native":{"replicas":%d}}}`, maxServers+1))(t.Context()), "a server without a route")
}

// The kubelet expands $(NAME) in a command, which any user of the node can read.
func TestTheTokenIsInNoArgumentList(t *testing.T) {
	for _, container := range servers(native("a")).Spec.Template.Spec.Containers {
		assert.NotContains(t, strings.Join(slices.Concat(container.Command, container.Args), " "), "$")
	}
}

func TestSwitchingModesLeavesNothingOfTheOther(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	bus := native("a")
	c.do(c.patch(bus, toExternal))
	c.await(c.isReady("a"))
	c.do(c.childrenBelongTo(), c.has("a", v1alpha1.Configured, "True/External"), c.has("a", v1alpha1.Deployed, "True/External"), c.get(bus))
	assert.Equal(t, externalURL, bus.Status.URL)
	assert.Empty(t, bus.Status.AuthSecret)

	c.do(c.rollOut("a", testenv.RolloutHeld), c.patch(bus, toNative))
	c.await(c.has("a", status.Ready, "False/RollingOut"))
	c.do(c.rollOut("a", testenv.RolloutComplete))
	c.await(c.isReady("a"))
	c.do(c.childrenBelongTo("a"), c.get(bus))
	assert.Equal(t, "nats://eventbus-a."+c.namespace+".svc:4222", bus.Status.URL)
}

func TestBadSpecIsRefusedOrStallsUntilFixed(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	for patch, want := range map[string]string{
		`{"spec":{"native":null}}`:                 "exactly one",
		`{"spec":{"external":{"url":"nats://x"}}}`: "exactly one",
		`{"spec":{"native":{"replicas":0}}}`:       "greater than or equal to 1",
		`{"spec":{"syncPeriod":"1d"}}`:             "at least 1s",
		`{"spec":{"syncPeriod":"1ms"}}`:            "at least 1s",
	} {
		assert.ErrorContains(t, c.patch(native("a"), patch)(t.Context()), want, patch)
	}
	for _, bus := range []*v1alpha1.EventBus{
		external("b", "http://example.com"), external("c", "nats://"), external("d", "nats://me:hunter2@example.com"),
		external("e", "nats://me:hunter2@example.com:port"), native("f.g"), native(strings.Repeat("h", maxBusName+1)),
		external("i", "nats://one:4222,nats://me:hunter2@two:4222"), external("j", "tls://one:4222,tls://hunter2@two"),
	} {
		c.do(c.create(bus))
		c.await(c.has(bus.Name, status.Stalled, "True/InvalidSpec"))
		c.do(c.has(bus.Name, v1alpha1.Configured, "False/InvalidSpec"), c.get(bus))
		assert.NotContains(t, meta.FindStatusCondition(bus.Status.Conditions, status.Ready).Message, "hunter2")
		assert.Empty(t, bus.Status.URL)
	}
	c.do(c.childrenBelongTo("a"), c.patch(native("b"), toExternal), c.patch(native("i"), `{"spec":{"external":{"url":"nats://one:4222,nats://two:4222"}}}`))
	c.await(c.isReady("b"), c.isReady("i"))
}

func TestDriftIsRepairedAndTheTokenKept(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	secret, service, servers := secretOf("a"), serviceOf("a"), serversOf("a")
	c.do(c.get(secret), c.get(service), c.get(servers))
	token, serviceSpec, serversSpec := string(secret.Data[v1alpha1.TokenKey]), service.Spec.DeepCopy(), servers.Spec.DeepCopy()
	const unlabel = `{"metadata":{"labels":null}}`
	for _, drift := range []action{
		c.patch(service, `{"spec":{"selector":{"other":"pods"},"ports":[{"port":80}]}}`),
		c.patch(servers, `{"spec":{"replicas":5}}`),
		c.patch(servers, `{"spec":{"template":{"spec":{"containers":[{"name":"nats","image":"other"}]}}}}`),
		c.jsonPatch(servers, `[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--debug"}]`),
		c.patch(secret, unlabel), c.patch(service, unlabel), c.patch(servers, unlabel),
		c.delete(service), c.delete(servers),
	} {
		c.do(drift)
		c.await(c.get(secret), c.get(service), c.get(servers), holds("the children are as they were", func() bool {
			return assert.ObjectsAreEqual(*serviceSpec, service.Spec) && assert.ObjectsAreEqual(*serversSpec, servers.Spec) &&
				len(secret.Labels) == 1 && len(service.Labels) == 1 && len(servers.Labels) == 1
		}))
		assert.Equal(t, token, string(secret.Data[v1alpha1.TokenKey]))
	}
}

func TestDeletingTheSecretRotatesTheTokenAndRestartsTheServers(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	old, secret, servers := secretOf("a"), secretOf("a"), serversOf("a")
	c.do(c.rollOut("a", testenv.RolloutHeld), c.get(old), c.delete(old))
	c.await(c.has("a", status.Ready, "False/RollingOut"))
	c.do(c.get(secret), c.get(servers))
	assert.NotEqual(t, old.Data, secret.Data)
	assert.EqualValues(t, secret.UID, servers.Spec.Template.Annotations[secretAnnotation])
}

func TestStrangersAreNeverAdoptedOrDeleted(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	// One is invisible to the cache, one has our label, one is of an earlier bus of its name.
	earlier := native("z")
	earlier.UID, earlier.Spec.Native.Replicas = "earlier", 1
	secret, service, servers := secretOf("x"), service(native("y")), servers(earlier)
	service.Labels = map[string]string{managedByLabel: name}
	servers.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.Group + "/v1alpha1", Kind: "EventBus", Name: "z", UID: earlier.UID, Controller: new(true)}}

	for bus, stranger := range map[string]client.Object{"x": secret, "y": service, "z": servers} {
		c.do(c.create(stranger), c.server.Settle, c.get(stranger), c.create(native(bus)))
		version := stranger.GetResourceVersion()
		c.await(c.has(bus, status.Ready, "False/NameTaken"))
		c.do(c.patch(native(bus), toExternal))
		c.await(c.isReady(bus))
		c.do(c.delete(native(bus)))
		c.await(c.isGone(native(bus)))
		c.do(c.get(stranger))
		assert.Equal(t, version, stranger.GetResourceVersion(), bus)
	}

	c.do(c.create(native("x")))
	c.await(c.has("x", v1alpha1.Configured, "False/NameTaken"))
	c.do(c.delete(secret))
	c.await(c.isReady("x"))
}

// applies counts the runs of Apply in this process.
func applies(t *testing.T) (n float64) {
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if family.GetName() == "reconcilekit_app_hook_outcomes_total" && strings.EqualFold(label.GetValue(), "apply") {
					n += metric.GetCounter().GetValue()
				}
			}
		}
	}
	return n
}

// This is not parallel, since the metrics are those of the whole process.
func TestSyncPeriodBringsPassesThatCostNoRequest(t *testing.T) {
	c, counter := operate(t)
	const everySecond = `{"spec":{"syncPeriod":"1s"}}`
	c.do(c.create(external("b", externalURL)), c.patch(native("a"), everySecond), c.patch(native("b"), everySecond))
	c.await(c.isReady("a"), c.isReady("b"))
	counter.Reset()
	before := applies(t)
	c.await(holds("six more passes have run", func() bool { return applies(t) >= before+6 }))
	for _, resource := range []string{"eventbuses", "subscribers", "secrets", "services", "statefulsets"} {
		assert.Empty(t, counter.Requests().For(resource))
	}
}

func TestPausedBusIsLeftAloneButCanBeDeleted(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	bus, servers := native("a"), serversOf("a")
	c.do(c.patch(bus, `{"spec":{"paused":true}}`))
	c.await(c.has("a", status.Paused, "True/Paused"))
	c.do(c.delete(serviceOf("a")), c.patch(bus, `{"spec":{"native":{"replicas":3}}}`))
	c.await(c.has("a", status.Paused, "True/Paused")) // for the new generation
	c.do(c.isGone(serviceOf("a")), c.get(servers))
	assert.EqualValues(t, 1, *servers.Spec.Replicas)

	c.do(c.patch(bus, `{"spec":{"paused":false}}`))
	c.await(c.isReady("a"))
	c.do(c.childrenBelongTo("a"), c.get(servers), c.get(bus))
	assert.EqualValues(t, 3, *servers.Spec.Replicas)
	assert.Nil(t, meta.FindStatusCondition(bus.Status.Conditions, status.Paused))

	c.do(c.patch(bus, `{"spec":{"paused":true}}`), c.delete(bus))
	c.await(c.isGone(bus), c.childrenBelongTo())
}

func TestDeletionWaitsAndSaysForWhom(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	bus, elsewhere := native("a"), subscriber("elsewhere", "a")
	neighbour := newCluster(t, shared)
	waitsFor := func(names string) action {
		return all(c.has("a", status.Ready, "False/InUse"), c.get(bus), holds("the bus waits for "+names, func() bool {
			return meta.FindStatusCondition(bus.Status.Conditions, status.Ready).Message == "deletion waits for "+names
		}))
	}
	c.do(neighbour.create(elsewhere), c.create(subscriber("other", "b")),
		c.create(subscriber("audit", "a")), c.create(subscriber("billing", "a")), c.delete(bus))
	c.await(waitsFor("Subscriber audit, Subscriber billing"))
	c.do(c.delete(subscriber("audit", "a")))
	c.await(waitsFor("Subscriber billing"))
	c.do(c.delete(serviceOf("a")))
	c.await(c.get(serviceOf("a"))) // it is still repaired
	c.do(c.get(serversOf("a")), c.patch(subscriber("billing", "a"), `{"spec":{"eventBus":"b"}}`))
	c.await(c.isGone(bus))
	c.do(c.childrenBelongTo())
}

func TestOrphaningDeletionKeepsTheChildren(t *testing.T) {
	t.Parallel()
	c, _ := operate(t)
	bus := native("a")
	require.NoError(t, c.Delete(t.Context(), bus, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	c.await(c.get(bus), holds("our finalizer is gone", func() bool { return !slices.Contains(bus.Finalizers, v1alpha1.Finalizer) }))
	c.do(c.childrenBelongTo("a"))
}
