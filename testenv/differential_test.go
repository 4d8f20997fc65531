package testenv_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// pair is the embedded server with testenv's controllers, and kube-apiserver
// with kube-controller-manager's.
type pair struct{ embedded, cluster *testenv.Server }

// startPair gives each server the controllers that are named.
func startPair(t *testing.T, standIns testenv.Controllers, real ...string) pair {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	manager, err := exec.LookPath(filepath.Join(assets, "kube-controller-manager"))
	if assets == "" || err != nil {
		t.Skip("KUBEBUILDER_ASSETS names no folder with kube-controller-manager")
	}
	t.Parallel()
	opts := testenv.Options{CRDs: testenv.Paths("../internal/testfixture/crd.yaml"), Scheme: testfixture.Scheme(), Controllers: testenv.NoControllers}
	p := pair{cluster: testenv.NewWith(t, opts)}
	version, err := discovery.NewDiscoveryClientForConfigOrDie(p.cluster.Config()).ServerVersion()
	require.NoError(t, err)
	if version.Minor != "34" {
		t.Skipf("the embedded server's built-in kinds are those of Kubernetes 1.34, not %s", version)
	}
	opts.Embedded, opts.Controllers = true, standIns
	p.embedded = testenv.NewWith(t, opts)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, p.cluster.Kubeconfig(), 0o600))
	testenv.Run(t, func(ctx context.Context) error {
		err := exec.CommandContext(ctx, manager, "--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000",
			"--kube-api-burst=1000", "--controllers="+strings.Join(real, "-controller,")+"-controller").Run()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return err
	})
	return p
}

func TestTheEmbeddedServerAgreesWithACluster(t *testing.T) {
	p := startPair(t, testenv.GarbageCollection|testenv.NamespaceDeletion, "garbage-collector", "namespace")
	t.Run("kinds", p.testKinds)
	t.Run("nested defaults", p.testNestedDefaults)
	t.Run("requests", p.testRequests)
	t.Run("deletion", p.testDeletion)
}
