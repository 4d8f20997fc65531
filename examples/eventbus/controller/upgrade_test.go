package controller

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// storeFirstRelease stores the objects of testdata/first-release.yaml, with their
// status and managedFields. It puts new names for old ones, and new UIDs likewise.
func (c *cluster) storeFirstRelease(oldAndNew ...string) {
	t, ctx, server := c.t, c.t.Context(), c.server.Client()
	text, err := os.ReadFile("testdata/first-release.yaml")
	require.NoError(t, err)
	for _, document := range strings.Split(string(text), "---\n")[1:] {
		stored := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer(oldAndNew...).Replace(document)), &stored.Object))
		obj := stored.DeepCopy()
		obj.SetUID("")
		obj.SetResourceVersion("")
		if strings.HasPrefix(obj.GetAPIVersion(), v1alpha1.Group) {
			obj.SetLabels(map[string]string{"test": c.namespace})
		}
		require.NoError(t, server.Create(ctx, obj))
		oldAndNew = append(oldAndNew, string(stored.GetUID()), string(obj.GetUID()))

		patch := func(fields map[string]any) client.Patch {
			body, err := json.Marshal(fields)
			require.NoError(t, err)
			return client.RawPatch(types.MergePatchType, body)
		}
		if strings.HasPrefix(obj.GetAPIVersion(), v1alpha1.Group) {
			require.NoError(t, server.Status().Patch(ctx, obj, patch(map[string]any{"status": stored.Object["status"]})))
		}
		require.NoError(t, server.Patch(ctx, obj, patch(map[string]any{"metadata": map[string]any{"managedFields": stored.GetManagedFields()}})))
		require.Subset(t, obj.GetManagedFields(), stored.GetManagedFields())
	}
}

func TestAnUpgradeRestartsNoPodAndKeepsTheToken(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.storeFirstRelease("team", c.namespace)
	oldSecret, oldService, oldServers := secretOf("a"), serviceOf("a"), serversOf("a")
	c.do(c.get(oldSecret), c.get(oldService), c.get(oldServers))

	cfg, counter := testenv.Count(shared.Config())
	stop := c.run(cfg, app.Flags{})
	c.await(c.isReady("a"))
	secret, service, servers := secretOf("a"), serviceOf("a"), serversOf("a")
	c.do(c.childrenBelongTo("a"), c.get(secret), c.get(service), c.get(servers))
	assert.NotEmpty(t, servers.Annotations, "it has been taken over")
	assert.Equal(t, []types.UID{oldSecret.UID, oldService.UID, oldServers.UID}, []types.UID{secret.UID, service.UID, servers.UID})
	assert.Equal(t, oldSecret.Data, secret.Data)
	assert.Equal(t, oldService.Spec, service.Spec)
	assert.Equal(t, oldServers.Spec, servers.Spec)
	assert.Equal(t, oldServers.Generation, servers.Generation, "not even for a moment")

	stop()
	counter.Reset()
	c.run(cfg, app.Flags{})
	c.reconcileAgain("a", "11m")
	for _, resource := range []string{"secrets", "services", "statefulsets"} {
		assert.Empty(t, counter.Requests().For(resource).Writes())
	}
}

func TestAnUpgradeTakesCredentialsOutOfTheStatus(t *testing.T) {
	t.Parallel()
	c, bus := newCluster(t, shared), external("a", "nats://one:4222,nats://me:hunter2@two:4222")
	c.do(c.create(bus))
	bus.Status.URL = bus.Spec.External.URL
	require.NoError(t, c.Status().Update(t.Context(), bus))

	c.run(shared.Config(), app.Flags{})
	c.await(c.has("a", status.Stalled, "True/InvalidSpec"))
	c.do(c.get(bus))
	assert.Empty(t, bus.Status.URL)
}
