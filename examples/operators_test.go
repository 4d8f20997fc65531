package examples_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	mirrorv1 "github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = time.Minute, 20 * time.Millisecond

// operator is a template, built as a program.
type operator struct{ name, plural, program string }

func TestOperatorsAsPrograms(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "./mirror", "./eventbus", "./clusterimport").CombinedOutput()
	require.NoError(t, err, "%s", out)
	var operators []operator
	for name, plural := range map[string]string{"mirror": "mirrors", "eventbus": "eventbuses", "clusterimport": "managedclusters"} {
		operators = append(operators, operator{name, plural, filepath.Join(dir, name)})
	}
	server := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})

	// A shutdown fails only after 30 seconds, so the other tests run meanwhile.
	var awaitShutdowns []func()
	if !server.Real() && !testing.Short() { // the server has no part in it
		for _, o := range operators {
			awaitShutdowns = append(awaitShutdowns, o.blockShutdown(t, server))
		}
	}
	t.Run("each", func(t *testing.T) {
		for _, o := range operators {
			t.Run(o.name+" takes the documented flags", func(t *testing.T) { t.Parallel(); o.testFlags(t, server) })
			t.Run(o.name+" is ready while its watches work", func(t *testing.T) { t.Parallel(); o.testReadiness(t, server) })
		}
	})
	t.Run("mirror holds no Secret in memory", func(t *testing.T) { testMirrorMemory(t, filepath.Join(dir, "mirror")) })
	for _, await := range awaitShutdowns {
		await()
	}
}

func (o operator) testFlags(t *testing.T, server *testenv.Server) {
	c, namespace := server.Client(), server.Namespace(t)
	kubeconfig := writeKubeconfig(t, server, namespace, "")
	leases := func() (names []string) {
		var list coordinationv1.LeaseList
		assert.NoError(t, c.List(t.Context(), &list, client.InNamespace(namespace)))
		for _, lease := range list.Items {
			names = append(names, lease.Name)
		}
		return names
	}

	metrics, probes := freeAddress(t), freeAddress(t)
	cmd := start(t, kubeconfig+".absent", o.program, "--kubeconfig", kubeconfig, "--metrics-bind-address", metrics, "--health-probe-bind-address", probes)
	awaitPage(t, metrics+"/metrics", http.StatusOK, "controller_runtime_")
	awaitPage(t, probes+"/healthz", http.StatusOK, "ok")
	awaitPage(t, probes+"/readyz", http.StatusOK, "ok")
	stop(t, cmd)
	require.Empty(t, leases())

	elect := []string{"--leader-elect", "--metrics-bind-address", "0", "--health-probe-bind-address", "0"}
	whole, shard := start(t, kubeconfig, o.program, elect...), start(t, kubeconfig, o.program, append(elect, "--watch-label-selector", "shard=a")...)
	require.Eventually(t, func() bool { return len(leases()) == 2 }, deadline, tick)
	assert.Regexp(t, "^"+o.name+" "+o.name+"-[0-9a-f]{10}$", strings.Join(leases(), " "))
	standby := start(t, kubeconfig, o.program, "--leader-elect", "--health-probe-bind-address", probes)
	awaitPage(t, probes+"/readyz", http.StatusOK, "ok")
	stop(t, standby, whole, shard)

	for _, args := range [][]string{{"--watch-label-selector", "shard in a"}, {"stray"}} {
		assert.EqualError(t, start(t, kubeconfig, o.program, args...).Wait(), "exit status 2", args)
	}
	assert.EqualError(t, start(t, kubeconfig, o.program, "--kubeconfig", kubeconfig+".absent").Wait(), "exit status 1")

	crd := &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(t, c.Get(t.Context(), client.ObjectKey{Name: o.plural + "." + o.name + ".example.com"}, crd))
	fallback := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Default
	require.NotNil(t, fallback)
	assert.JSONEq(t, `{"observedGeneration":-1}`, string(fallback.Raw))
}

// testReadiness reaches the server through a proxy that can forbid one resource.
func (o operator) testReadiness(t *testing.T, server *testenv.Server) {
	target, err := url.Parse(server.Config().Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(server.Config())
	require.NoError(t, err)
	var forbidden atomic.Value
	var refusals atomic.Int32
	forbidden.Store("/" + o.plural)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, forbidden.Load().(string)) {
			refusals.Add(1)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)

	probes := freeAddress(t)
	cmd := start(t, writeKubeconfig(t, server, "default", proxy.URL), o.program, "--health-probe-bind-address", probes)
	awaitPage(t, probes+"/healthz", http.StatusOK, "ok")
	require.Eventually(t, func() bool { return refusals.Load() > 0 }, deadline, tick)
	assertPage(t, probes+"/readyz", http.StatusInternalServerError, "failed")
	forbidden.Store("nothing")
	awaitPage(t, probes+"/readyz", http.StatusOK, "ok")

	forbidden.Store("/secrets")
	proxy.CloseClientConnections()
	awaitPage(t, probes+"/readyz/watches", http.StatusInternalServerError, "/secrets keeps failing")
	assertPage(t, probes+"/readyz", http.StatusInternalServerError, "failed")
	assertPage(t, probes+"/healthz", http.StatusOK, "ok")
	stop(t, cmd)
}

// blockShutdown sends SIGTERM while a request for the metrics awaits its body.
func (o operator) blockShutdown(t *testing.T, server *testenv.Server) (await func()) {
	metrics := freeAddress(t)
	cmd := start(t, writeKubeconfig(t, server, "default", ""), o.program, "--metrics-bind-address", metrics, "--health-probe-bind-address", "0")
	awaitPage(t, metrics+"/metrics", http.StatusOK, "controller_runtime_")
	conn, err := net.Dial("tcp", metrics)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "POST /metrics HTTP/1.1\r\nHost: operator\r\nContent-Length: 1\r\n\r\n")
	require.NoError(t, err)
	awaitPage(t, metrics+"/metrics", http.StatusOK, "controller_runtime_") // the server has accepted both
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	return func() { assert.EqualError(t, cmd.Wait(), "exit status 1", "%s after a failed shutdown", o.name) }
}

// testMirrorMemory copies 1 MB into 100 namespaces, beside 50 MB in the annotation
// in which kubectl apply stores a Secret.
func testMirrorMemory(t *testing.T, program string) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("needs /proc, and stores 150 MB")
	}
	scheme := k8sruntime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), mirrorv1.AddToScheme(scheme)))
	server := testenv.NewWith(t, testenv.Options{Scheme: scheme, Controllers: testenv.NoControllers})
	c, ctx := server.Client(), t.Context()
	big := metav1.ObjectMeta{Namespace: "default", Name: "big"}
	source := &corev1.Secret{ObjectMeta: big, Data: map[string][]byte{"blob": make([]byte, 1_000_000)}}
	source.Labels = map[string]string{mirrorv1.ShareLabel: "true"}
	require.NoError(t, c.Create(ctx, source))
	m := &mirrorv1.Mirror{ObjectMeta: big, Spec: mirrorv1.MirrorSpec{SecretName: big.Name}}
	for i := range 100 {
		m.Spec.Namespaces = append(m.Spec.Namespaces, fmt.Sprint("team-", i))
		require.NoError(t, c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.Spec.Namespaces[i], Labels: map[string]string{mirrorv1.AcceptLabel: "true"}}}))
	}
	probes := freeAddress(t)
	cmd := start(t, writeKubeconfig(t, server, "default", ""), program, "--health-probe-bind-address", probes)
	awaitPage(t, probes+"/readyz", http.StatusOK, "ok")
	applied := map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", 250_000)}
	for range 200 {
		require.NoError(t, c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "applied-", Annotations: applied}}))
	}
	require.NoError(t, c.Create(ctx, m))
	require.Eventually(t, func() bool {
		return c.Get(ctx, client.ObjectKeyFromObject(m), m) == nil && status.IsTrue(m, status.Ready)
	}, 5*deadline, 5*tick)
	require.Len(t, m.Status.Namespaces, 100)

	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(text), "VmHWM:")
	var peakKiB int
	_, err = fmt.Sscan(line, &peakKiB)
	require.NoError(t, err)
	t.Logf("peak resident memory: %d MiB", peakKiB/1024)
	assert.Less(t, peakKiB, 128*1024)
	stop(t, cmd)
}

// writeKubeconfig returns the path of a kubeconfig for the server, or for a proxy of it.
func writeKubeconfig(t *testing.T, server *testenv.Server, namespace, proxy string) string {
	config, err := clientcmd.Load(server.Kubeconfig())
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	if current.Namespace = namespace; proxy != "" {
		config.Clusters[current.Cluster].Server = proxy
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

// start runs a program whose whole environment is KUBECONFIG.
func start(t *testing.T, kubeconfigVariable, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + kubeconfigVariable}, t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // after a failure, which kills it
	return cmd
}

// stop holds that SIGTERM ends each program with status 0.
func stop(t *testing.T, cmds ...*exec.Cmd) {
	for _, cmd := range cmds {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
	}
}

var portsGiven atomic.Int32

// freeAddress takes a port below those that the system hands out, so that no other test gets it before the program listens.
func freeAddress(t *testing.T) (address string) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		address = fmt.Sprint("127.0.0.1:", 20_000+(100*os.Getpid()+int(portsGiven.Add(1)))%10_000)
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}, deadline, tick)
	return address
}

func assertPage(t require.TestingT, url string, code int, want string) {
	resp, err := http.Get("http://" + url)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, code, resp.StatusCode)
	assert.Contains(t, string(body), want)
}

func awaitPage(t *testing.T, url string, code int, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assertPage(t, url, code, want) }, deadline, tick)
}
