package examples_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	importv1 "github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	importconfig "github.com/reconcilekit/reconcilekit/examples/clusterimport/config"
	clusterimport "github.com/reconcilekit/reconcilekit/examples/clusterimport/controller"
	busv1 "github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	busconfig "github.com/reconcilekit/reconcilekit/examples/eventbus/config"
	eventbus "github.com/reconcilekit/reconcilekit/examples/eventbus/controller"
	mirrorv1 "github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	mirrorconfig "github.com/reconcilekit/reconcilekit/examples/mirror/config"
	mirror "github.com/reconcilekit/reconcilekit/examples/mirror/controller"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// template is an operator, and the releases whose objects are in testdata.
type template struct {
	name     string
	crds     fs.FS
	run      func(context.Context, *rest.Config, app.Flags) error
	releases []string
}

// upgrade is a server with what a release stored, on which no operator runs yet.
type upgrade struct {
	client.Client
	*testing.T
	server   *testenv.Server
	template template
}

func (tm template) fromEachRelease(t *testing.T, test func(u upgrade)) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), mirrorv1.AddToScheme(scheme), busv1.AddToScheme(scheme), importv1.AddToScheme(scheme)))
	for _, release := range tm.releases {
		t.Run(release, func(t *testing.T) {
			server := testenv.NewWith(t, testenv.Options{CRDs: testenv.FS(tm.crds), Scheme: scheme, Controllers: testenv.Rollouts})
			u := upgrade{server.Client(), t, server, tm}
			u.store("testdata/" + tm.name + "-" + release + ".yaml")
			test(u)
		})
	}
}

// store creates the objects of a file, with their status and managedFields. It puts
// the new UID of each in place of the old one in those that follow.
func (u upgrade) store(file string) {
	text, err := os.ReadFile(file)
	require.NoError(u, err)
	patch := func(fields map[string]any) client.Patch {
		body, err := json.Marshal(fields)
		require.NoError(u, err)
		return client.RawPatch(types.MergePatchType, body)
	}
	var oldAndNew []string
	for _, document := range strings.Split(string(text), "\n---\n")[1:] {
		stored := &unstructured.Unstructured{}
		require.NoError(u, yaml.Unmarshal([]byte(strings.NewReplacer(oldAndNew...).Replace(document+"\n")), &stored.Object))
		if ns := stored.GetNamespace(); ns != "" {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns, Labels: map[string]string{mirrorv1.AcceptLabel: "true"}}}
			require.NoError(u, client.IgnoreAlreadyExists(u.Create(u.Context(), namespace)))
		}
		obj := stored.DeepCopy()
		obj.SetUID("")
		obj.SetResourceVersion("")
		require.NoError(u, u.Create(u.Context(), obj))
		oldAndNew = append(oldAndNew, string(stored.GetUID()), string(obj.GetUID()))

		if strings.HasPrefix(obj.GetAPIVersion(), u.template.name) {
			require.NoError(u, u.Status().Patch(u.Context(), obj, patch(map[string]any{"status": stored.Object["status"]})))
		}
		entries := stored.GetManagedFields()
		for i := range entries { // an entry that is older than its object would show a copy
			entries[i].Time = new(obj.GetCreationTimestamp())
		}
		require.NoError(u, u.Patch(u.Context(), obj, patch(map[string]any{"metadata": map[string]any{"managedFields": entries}})))
		require.Subset(u, obj.GetManagedFields(), entries)
	}
}

func (u upgrade) start() (counter *testenv.Counter, stop func()) {
	cfg, counter := testenv.Count(u.server.Config())
	return counter, testenv.Run(u.T, func(ctx context.Context) error {
		return u.template.run(logr.NewContext(ctx, logr.Discard()), cfg, app.Flags{})
	})
}

func (u upgrade) patch(obj client.Object, patch string) {
	require.NoError(u, u.Patch(u.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func get[T any, P interface {
	*T
	client.Object
}](u upgrade, namespace, name string) P {
	obj := P(new(T))
	require.NoError(u, u.Get(u.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj))
	return obj
}

func mirrors() template {
	return template{"mirror", mirrorconfig.CRDs, mirror.Run, []string{"d2e754b", "6ccb1d5"}}
}

func buses() template {
	return template{"eventbus", busconfig.CRDs, eventbus.Run, []string{"d2e754b", "6ccb1d5"}}
}

func imports() template {
	return template{"clusterimport", importconfig.CRDs, clusterimport.Run, []string{"6ccb1d5"}}
}

const share = `{"metadata":{"labels":{"` + mirrorv1.ShareLabel + `":"true"}}}`

func (u upgrade) awaitMirror(reason string) {
	u.Helper()
	testenv.WaitFor(u.T, u, get[mirrorv1.Mirror](u, "home", "m"), func(m *mirrorv1.Mirror) bool {
		return meta.FindStatusCondition(m.Status.Conditions, status.Ready).Reason == reason
	})
}

func TestAnUpgradeLosesNoCopyAndAKeyLeavesTheOldCopies(t *testing.T) {
	mirrors().fromEachRelease(t, func(u upgrade) {
		source, old := get[corev1.Secret](u, "home", "token"), get[corev1.Secret](u, "a", "token")
		counter, _ := u.start()
		u.awaitMirror("NotShared")
		assert.Empty(u, counter.Requests().For("secrets").Writes())

		u.patch(source, share)
		u.awaitMirror("Copied")
		current := get[corev1.Secret](u, "a", "token")
		assert.Equal(u, old.Data, current.Data)
		assert.Equal(u, old.Labels, current.Labels)

		u.patch(source, `{"data":{"leaving":null}}`)
		testenv.WaitFor(u.T, u, current, func(s *corev1.Secret) bool { return len(s.Data) == 1 })
		assert.Equal(u, old.UID, current.UID)
		for _, r := range counter.Requests().For("secrets").Writes() {
			assert.Equal(u, "patch", r.Verb)
		}
	})
}

func TestWhatChangedDuringAnUpgradeReachesTheOldCopies(t *testing.T) {
	mirrors().fromEachRelease(t, func(u upgrade) {
		source, dropped := get[corev1.Secret](u, "home", "token"), get[corev1.Secret](u, "b", "token")
		u.patch(source, share)
		u.patch(source, `{"data":{"leaving":null}}`)
		u.patch(get[mirrorv1.Mirror](u, "home", "m"), `{"spec":{"namespaces":["a"]}}`)
		u.start()
		testenv.WaitGone(u.T, u, dropped)
		testenv.WaitFor(u.T, u, get[corev1.Secret](u, "a", "token"), func(s *corev1.Secret) bool { return len(s.Data) == 1 })
	})
}

func TestADeletionDuringAnUpgradeTakesTheOldCopies(t *testing.T) {
	mirrors().fromEachRelease(t, func(u upgrade) {
		m := get[mirrorv1.Mirror](u, "home", "m")
		all := []client.Object{m, get[corev1.Secret](u, "a", "token"), get[corev1.Secret](u, "b", "token")}
		require.NoError(u, u.Delete(u.Context(), m))
		u.start()
		for _, obj := range all {
			testenv.WaitGone(u.T, u, obj)
		}
	})
}

// reconcileBus changes the spec of the bus, though not its children, and waits until it is Ready.
func (u upgrade) reconcileBus(syncPeriod string) {
	bus := get[busv1.EventBus](u, "team", "a")
	u.patch(bus, `{"spec":{"syncPeriod":"`+syncPeriod+`"}}`)
	testenv.WaitFor(u.T, u, bus, func(bus *busv1.EventBus) bool { return status.IsTrue(bus, status.Ready) })
}

func TestAnUpgradeKeepsTheTokenAndRestartsTheServersOnce(t *testing.T) {
	buses().fromEachRelease(t, func(u upgrade) {
		children := func() (*corev1.Secret, *corev1.Service, *appsv1.StatefulSet) {
			const child = "eventbus-a"
			return get[corev1.Secret](u, "team", child), get[corev1.Service](u, "team", child), get[appsv1.StatefulSet](u, "team", child)
		}
		oldSecret, oldService, oldServers := children()
		u.patch(get[busv1.EventBus](u, "team", "a"), `{"spec":{"syncPeriod":"1h"}}`) // a stored status is of generation 2
		_, stop := u.start()
		u.reconcileBus("11m")
		secret, service, servers := children()
		assert.Equal(u, []types.UID{oldSecret.UID, oldService.UID, oldServers.UID}, []types.UID{secret.UID, service.UID, servers.UID})
		assert.Equal(u, oldSecret.Data, secret.Data)
		assert.Equal(u, oldService.Spec, service.Spec)
		assert.Equal(u, oldServers.Generation+1, servers.Generation)
		assert.Subset(u, servers.Spec.Template.Annotations, oldServers.Spec.Template.Annotations)

		// Only the way in which the servers get their settings has changed.
		pod, want := servers.Spec.Template, &oldServers.Spec.Template
		nats, wantNATS := pod.Spec.Containers[0], &want.Spec.Containers[0]
		assert.NotContains(u, strings.Join(nats.Args, " "), "TOKEN")
		want.Annotations, want.Spec.Volumes = pod.Annotations, pod.Spec.Volumes
		wantNATS.Args, wantNATS.Env, wantNATS.VolumeMounts = nats.Args, nats.Env, nats.VolumeMounts
		assert.Equal(u, oldServers.Spec, servers.Spec)

		stop()
		counter, _ := u.start()
		u.reconcileBus("12m")
		for _, resource := range []string{"secrets", "services", "statefulsets"} {
			assert.Empty(u, counter.Requests().For(resource).Writes())
		}
	})
}

// The release d2e754b refused credentials only for the first server of a URL.
func TestAnUpgradeTakesCredentialsOutOfTheStatus(t *testing.T) {
	buses().fromEachRelease(t, func(u upgrade) {
		const url = "nats://one:4222,nats://me:hunter2@two:4222"
		bus := get[busv1.EventBus](u, "team", "a")
		u.patch(bus, `{"spec":{"native":null,"external":{"url":"`+url+`"}}}`)
		bus.Status.URL = url
		require.NoError(u, u.Status().Update(u.Context(), bus))
		u.start()
		testenv.WaitFor(u.T, u, bus, func(bus *busv1.EventBus) bool { return status.IsTrue(bus, status.Stalled) })
		assert.Empty(u, get[busv1.EventBus](u, "team", "a").Status.URL)
	})
}

func TestAnUpgradeKeepsTheConnection(t *testing.T) {
	imports().fromEachRelease(t, func(u upgrade) {
		old := get[corev1.ConfigMap](u, "east", importv1.ConnectionConfigMap)
		u.start()
		testenv.WaitFor(u.T, u, get[importv1.ManagedCluster](u, "", "east"), func(c *importv1.ManagedCluster) bool {
			return c.Status.ConnectionUID == old.UID && status.IsTrue(c, status.Ready)
		})
		assert.Equal(u, old.Data, get[corev1.ConfigMap](u, "east", old.Name).Data)
	})
}

func TestADeletionDuringAnUpgradeTakesTheOldConnection(t *testing.T) {
	imports().fromEachRelease(t, func(u upgrade) {
		old := get[corev1.ConfigMap](u, "east", importv1.ConnectionConfigMap)
		require.NoError(u, u.Delete(u.Context(), get[importv1.ManagedCluster](u, "", "east")))
		u.start()
		testenv.WaitGone(u.T, u, old)
	})
}
