package controller

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// These variables make the test binary run the operator instead of the tests. The
// embedded server shares the test's heap, so the operator needs its own.
const childKubeconfig, childSelector = "OPERATOR_TEST_KUBECONFIG", "OPERATOR_TEST_SELECTOR"

func runAsChild() bool {
	path := os.Getenv(childKubeconfig)
	if path == "" {
		return false
	}
	if err := runChild(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return true
}

// runChild answers each line of input with its memory use, until the input ends.
func runChild(kubeconfig string) error {
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			fmt.Println(stats.HeapAlloc, stats.TotalAlloc)
		}
	}()
	return Run(ctx, cfg, app.Flags{WatchLabelSelector: os.Getenv(childSelector)})
}

// memory is in bytes: what is live now, and all that was ever allocated.
type memory struct{ heap, allocated int64 }

func (h *hub) startChild() (measure func() memory, stop func()) {
	t := h.t
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, h.server.Kubeconfig(), 0o600))
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childKubeconfig+"="+kubeconfig, childSelector+"="+h.shard(app.Flags{}).WatchLabelSelector), os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	measure = func() (m memory) {
		_, err := fmt.Fprintln(stdin)
		require.NoError(t, err)
		_, err = fmt.Fscanln(stdout, &m.heap, &m.allocated)
		require.NoError(t, err)
		return m
	}
	return measure, func() {
		require.NoError(t, stdin.Close())
		require.NoError(t, cmd.Wait())
	}
}

func TestUnrelatedSecretsDoNotRaiseTheHeap(t *testing.T) {
	if testing.Short() {
		t.Skip("stores 30 MB")
	}
	const megabyte = 1_000_000
	h := newHub(t, testenv.NewWith(t, testenv.Options{Scheme: newScheme(), Controllers: testenv.NoControllers})) // its Secrets would slow the other tests
	measure, stop := h.startChild()
	east := h.importCluster("east")
	before := measure()

	for i := range 30 {
		h.create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: east.Name, Name: fmt.Sprint("unrelated-", i)},
			Data:       map[string][]byte{"blob": make([]byte, megabyte)},
		})
	}
	// A cluster that gets Ready shows that both watches have passed those Secrets.
	h.importCluster("west")
	running := measure()
	stop()

	measure, stop = h.startChild()
	h.importCluster("north")
	restarted := measure()
	stop()

	t.Logf("before %+v, after 30 MB %+v, after a restart %+v", before, running, restarted)
	for _, after := range []memory{running, restarted} {
		assert.Less(t, after.heap-before.heap, int64(2*megabyte))
		assert.Less(t, after.allocated-before.allocated, int64(7*megabyte), "they were not even fetched")
	}
}
