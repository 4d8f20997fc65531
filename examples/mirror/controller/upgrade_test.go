package controller

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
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
			obj.SetLabels(map[string]string{"test": c.id})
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

// firstRelease has a Mirror with copies in a and b. Its source has the keys k and leaving.
func firstRelease(t *testing.T) *cluster {
	t.Parallel()
	c := newCluster(t, shared)
	require.NoError(t, c.Delete(t.Context(), c.secret(home, "")))
	var names []string
	for _, namespace := range []string{home, "a", "b"} {
		names = append(names, " "+namespace+"\n", " "+c.full(namespace)[0]+"\n")
	}
	c.storeFirstRelease(names...)
	return c
}

func TestAnUpgradeLosesNoCopyAndAKeyLeavesTheOldCopies(t *testing.T) {
	c := firstRelease(t)
	old, current := c.secret("a", ""), c.secret("a", "")
	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(old), old))
	cfg, counter := testenv.Count(shared.Config())
	c.run(cfg, app.Flags{})
	testenv.WaitFor(t, c, current, func(s *corev1.Secret) bool { return len(s.Annotations) > 0 })
	c.await("Copied", values{"a": "one", "b": "one"})
	assert.Equal(t, old.Data, current.Data)
	assert.Equal(t, old.Labels, current.Labels)

	c.patch(c.secret(home, ""), `{"data":{"leaving":null}}`)
	testenv.WaitFor(t, c, current, func(s *corev1.Secret) bool { return len(s.Data) == 1 })
	assert.Equal(t, old.UID, current.UID)
	for _, r := range counter.Requests().For("secrets").Writes() {
		assert.Equal(t, "patch", r.Verb)
	}
}

func TestWhatChangedDuringAnUpgradeReachesTheOldCopies(t *testing.T) {
	c := firstRelease(t)
	c.patch(c.secret(home, ""), `{"data":{"leaving":null}}`)
	c.retarget("token", "a")
	c.run(shared.Config(), app.Flags{})
	c.await("Copied", values{"a": "one"})
	testenv.WaitFor(t, c, c.secret("a", ""), func(s *corev1.Secret) bool { return len(s.Data) == 1 })
}

func TestADeletionDuringAnUpgradeTakesTheOldCopies(t *testing.T) {
	c := firstRelease(t)
	require.NoError(t, c.Delete(t.Context(), c.object()))
	c.run(shared.Config(), app.Flags{})
	c.await("", values{})
}
