package examples_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = time.Minute, 20 * time.Millisecond

func TestEachOperatorTakesTheDocumentedFlags(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	for name, plural := range map[string]string{"mirror": "mirrors", "eventbus": "eventbuses", "clusterimport": "managedclusters"} {
		t.Run(name, func(t *testing.T) {
			srv, dir := testenv.New(t), t.TempDir()
			program, kubeconfig := filepath.Join(dir, name), filepath.Join(dir, "kubeconfig")
			require.NoError(t, os.WriteFile(kubeconfig, srv.Kubeconfig(), 0o600))
			out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./"+name).CombinedOutput()
			require.NoError(t, err, "%s", out)
			leases := kubernetes.NewForConfigOrDie(srv.Config()).CoordinationV1().Leases(metav1.NamespaceDefault)

			metrics, probes := freeAddress(t), freeAddress(t)
			stop := start(t, filepath.Join(dir, "absent"), program, "--kubeconfig", kubeconfig, "--metrics-bind-address", metrics, "--health-probe-bind-address", probes)
			awaitPage(t, metrics+"/metrics", "controller_runtime_")
			awaitPage(t, probes+"/healthz", "ok")
			awaitPage(t, probes+"/readyz", "ok")
			stop()
			_, err = leases.Get(t.Context(), name, metav1.GetOptions{})
			require.ErrorContains(t, err, "not found")

			stop = start(t, kubeconfig, program, "--leader-elect", "--metrics-bind-address", "0", "--health-probe-bind-address", "0")
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				_, err := leases.Get(t.Context(), name, metav1.GetOptions{})
				assert.NoError(c, err)
			}, deadline, tick)
			stop()

			crd, err := clientset.NewForConfigOrDie(srv.Config()).ApiextensionsV1().CustomResourceDefinitions().Get(t.Context(), plural+"."+name+".example.com", metav1.GetOptions{})
			require.NoError(t, err)
			fallback := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Default
			require.NotNil(t, fallback)
			assert.JSONEq(t, `{"observedGeneration":-1}`, string(fallback.Raw))
		})
	}
}

// start runs a program whose whole environment is KUBECONFIG. Stop holds that
// SIGTERM ends it with status 0.
func start(t *testing.T, kubeconfigVariable, program string, args ...string) (stop func()) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + kubeconfigVariable}, t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // after a failure, which kills it
	return func() {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
	}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func awaitPage(t *testing.T, url, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		resp, err := http.Get("http://" + url)
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, resp.StatusCode)
		assert.Contains(t, string(body), want)
	}, deadline, tick)
}
