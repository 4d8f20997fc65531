package children_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// startCluster runs Kubernetes' own controllers. Stand-ins remain for the storage and the node.
func startCluster(t *testing.T) *testenv.Server {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	manager, err := exec.LookPath(filepath.Join(assets, "kube-controller-manager"))
	if assets == "" || err != nil {
		t.Skip("KUBEBUILDER_ASSETS names no folder with kube-controller-manager")
	}
	t.Parallel()
	s := startDisks(t, testenv.Volumes)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, s.Kubeconfig(), 0o600))
	testenv.Run(t, func(ctx context.Context) error {
		err := exec.CommandContext(ctx, manager, "--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--kube-api-qps=1000", "--kube-api-burst=1000", "--controllers=garbage-collector-controller,statefulset-controller").Run()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return err
	})
	running := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`))
	testenv.Run(t, func(ctx context.Context) error {
		return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			var pods corev1.PodList
			_ = s.Client().List(ctx, &pods, client.MatchingFields{"status.phase": "Pending"}) // the next round tries again
			for _, p := range pods.Items {
				_ = s.Client().Status().Patch(ctx, &p, running)
			}
			return false, nil
		})
	})
	return s
}

func TestAGrowthAgreesWithACluster(t *testing.T) {
	s := startCluster(t)
	eventually := func(t *testing.T, what string, done func() bool) {
		require.Eventually(t, done, patience, 20*time.Millisecond, what)
	}
	t.Run("no Pod restarts, and the claims still go with the set", func(t *testing.T) {
		e, large := newDisks(t, s), listOf(deletingClaims(database("2Gi", 2)))
		e.ready(listOf(deletingClaims(database("1Gi", 3))))
		testenv.WaitFor(t, e.Other, here(e.env, claim("data-db-2", "1")), func(c *corev1.PersistentVolumeClaim) bool { return len(c.OwnerReferences) > 0 })
		e.ready(listOf(deletingClaims(database("1Gi", 2))))
		pods := e.podUIDs()
		e.ready(large)
		e.requireCapacity("2Gi", "data-db-0", "data-db-1", "data-db-2")
		set := stored(e.env, database("2Gi", 2))
		for _, obj := range []client.Object{pod("db-0"), pod("db-1"), claim("data-db-0", "1"), claim("data-db-2", "1")} {
			eventually(t, "only the set owns "+obj.GetName(), func() bool {
				obj := stored(e.env, obj)
				return len(obj.GetOwnerReferences()) == 1 && metav1.IsControlledBy(obj, set)
			})
		}
		assert.Equal(t, pods, e.podUIDs())
		assert.Len(t, e.sets(), 1)
		e.requireRest(large)
		e.apply(nil)
		eventually(t, "the claims go", func() bool { return !e.exists(claim("data-db-0", "1")) && !e.exists(claim("data-db-2", "1")) })
	})
	t.Run("a partition holds", func(t *testing.T) { newDisks(t, s).waitsForAPartition() })
	t.Run("the Pods go with an owner that is deleted meanwhile", func(t *testing.T) {
		e := newDisks(t, s)
		e.ready(listOf(database("1Gi", 2)))
		e.apply(listOf(database("2Gi", 2)), waiting)
		eventually(t, "only the placeholder is left", func() bool { return len(e.sets()) == 1 })
		require.Len(t, e.podUIDs(), 2)
		e.Delete("shop")
		eventually(t, "the Pods go", func() bool { return len(e.podUIDs()) == 0 })
	})
}
