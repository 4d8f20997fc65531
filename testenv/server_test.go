package testenv_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func newClient(t *testing.T, cfg *rest.Config) client.WithWatch {
	t.Helper()
	c, err := client.NewWithWatch(cfg, client.Options{})
	require.NoError(t, err)
	return c
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func TestBothServersAgree(t *testing.T) {
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	c, ctx := newClient(t, srv.Config()), t.Context()

	t.Run("requests without credentials are refused", func(t *testing.T) {
		anonymous, err := client.New(rest.AnonymousClientConfig(srv.Config()), client.Options{Mapper: c.RESTMapper()})
		require.NoError(t, err)
		err = anonymous.List(ctx, &corev1.SecretList{})
		require.True(t, apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err), "got %v", err)
		require.Contains(t, srv.Config().Host, "https://127.0.0.1:")
	})
	t.Run("spec and status are written apart, and only the spec moves the generation", func(t *testing.T) {
		labels := map[string]string{"app": "a"}
		d := &appsv1.Deployment{ObjectMeta: named("a"), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}},
			},
		}}
		require.NoError(t, c.Create(ctx, d))
		d.Spec.Replicas, d.Status.Replicas = new(int32(5)), 2
		require.NoError(t, c.Status().Update(ctx, d))
		require.Equal(t, []int32{1, 2, 1}, []int32{*d.Spec.Replicas, d.Status.Replicas, int32(d.Generation)})
		d.Spec.Replicas, d.Status.Replicas = new(int32(5)), 9
		require.NoError(t, c.Update(ctx, d))
		require.Equal(t, []int32{5, 2, 2}, []int32{*d.Spec.Replicas, d.Status.Replicas, int32(d.Generation)})
	})
	t.Run("a Secret takes stringData and is selected by type", func(t *testing.T) {
		require.NoError(t, c.Create(ctx, &corev1.Secret{ObjectMeta: named("plain")}))
		require.NoError(t, c.Create(ctx, &corev1.Secret{ObjectMeta: named("typed"), Type: "a/b", StringData: map[string]string{"k": "v"}}))
		var list corev1.SecretList
		require.NoError(t, c.List(ctx, &list, client.MatchingFields{"type": "a/b"}))
		require.Len(t, list.Items, 1)
		require.Equal(t, "v", string(list.Items[0].Data["k"]))
	})
	t.Run("a missing namespace is refused", func(t *testing.T) {
		err := c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "missing", Name: "a"}})
		require.True(t, apierrors.IsNotFound(err), "got %v", err)
	})
	t.Run("the counter tells reads from writes", func(t *testing.T) {
		cfg, counter := testenv.Count(srv.Config())
		counted, cm := newClient(t, cfg), &corev1.ConfigMap{ObjectMeta: named("counted")}
		require.NoError(t, counted.Create(ctx, cm.DeepCopy(), client.DryRunAll))
		require.NoError(t, counted.Create(ctx, cm))
		require.NoError(t, counted.Get(ctx, client.ObjectKeyFromObject(cm), cm))
		require.NoError(t, counted.List(ctx, &corev1.NamespaceList{}))
		require.Error(t, counted.Delete(ctx, &corev1.ConfigMap{ObjectMeta: named("absent")}))
		require.Equal(t, testenv.Requests{
			{Verb: "create", Resource: "configmaps", Namespace: "default", Code: 201},
			{Verb: "delete", Resource: "configmaps", Namespace: "default", Name: "absent", Code: 404},
		}, counter.Requests().Writes())
		require.Len(t, counter.Requests().Reads(), 2)
		require.Len(t, counter.Requests().For("configmaps").Reads(), 1)
		counter.Reset()
		require.Empty(t, counter.Requests())
	})
	t.Run("roles are held against requests", func(t *testing.T) { testRBAC(t, srv) })
	t.Run("an operator must hold the rights that it gives", func(t *testing.T) { testRolesThatTheOperatorCreates(t, srv) })
	t.Run("a binding that the server forbids fails the check", func(t *testing.T) { testARealRefusal(t, srv) })
	t.Run("a failed Run ends the wait", func(t *testing.T) { testAFailedRunEndsTheWait(t, srv) })
	t.Run("an operator that compares with DeepEqual never rests", func(t *testing.T) { testDeepEqualOperator(t, srv) })
	t.Run("no controller runs if none is asked for", func(t *testing.T) { testNoControllers(t, srv) })
	t.Run("kubectl works", func(t *testing.T) { testKubectl(t, srv) })
}

const manifests = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: A test kind.}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: applied}
data: {k: one}
`

func testKubectl(t *testing.T, srv *testenv.Server) {
	path, err := exec.LookPath("kubectl")
	if err != nil {
		t.Skip("kubectl is not installed")
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), srv.Kubeconfig(), 0o600))
	kubectl := func(stdin string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), path, append([]string{"--kubeconfig", filepath.Join(dir, "config"), "--cache-dir", dir}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "kubectl %v: %s", args, out)
		return string(out)
	}
	require.Contains(t, kubectl("", "version"), "Server Version: v1.")
	kubectl(manifests, "apply", "-f", "-")
	require.NotContains(t, kubectl(strings.Replace(manifests, "one", "two", 1), "apply", "-f", "-"), "arning")
	kubectl(strings.Replace(manifests, "one", "three", 1), "apply", "--server-side", "--force-conflicts", "-f", "-")
	require.Equal(t, "three", kubectl("", "get", "cm", "applied", "-o", "jsonpath={.data.k}"))
	require.Contains(t, kubectl("", "describe", "cm", "applied"), "three")
	kubectl("", "wait", "--for=condition=Established", "crd/things.example.com")

	legacy := discovery.NewDiscoveryClientForConfigOrDie(srv.Config())
	legacy.UseLegacyDiscovery = true
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		groups, err := legacy.ServerGroups()
		require.NoError(t, err)
		require.Contains(t, metav1.ExtractGroupVersions(groups), "example.com/v1")
	}, time.Minute, 10*time.Millisecond)
	// An unpaged list waits for the server's cache, without which a deletion can stall.
	kubectl("", "get", "things.example.com", "--chunk-size=0")
	kubectl(manifests, "delete", "-f", "-")
}

func TestAskingForMissingBinariesFailsLoudly(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	_, err := testenv.Start(t.Context(), testenv.Options{})
	require.ErrorContains(t, err, "KUBEBUILDER_ASSETS has no usable kube-apiserver")
}

func TestStopLeavesNoFilesEvenWithAnOpenWatch(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", filepath.Join(tmp, "absent"))
	srv, err := testenv.Start(t.Context(), testenv.Options{})
	require.NoError(t, err)
	w, err := newClient(t, srv.Config()).Watch(t.Context(), &corev1.NamespaceList{})
	require.NoError(t, err)
	defer w.Stop()

	require.NoError(t, srv.Stop())
	require.NoError(t, srv.Stop())
	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestStoppedEmbeddedServerLeavesNoStorageRunning(t *testing.T) {
	srv, err := testenv.Start(t.Context(), testenv.Options{Embedded: true})
	require.NoError(t, err)
	require.False(t, srv.Real())
	require.NoError(t, srv.Stop())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		stacks := make([]byte, 8<<20)
		for g := range bytes.SplitSeq(stacks[:runtime.Stack(stacks, true)], []byte("\n\n")) {
			require.NotRegexp(t, `go\.etcd\.io|apiextensions-apiserver|google\.golang\.org/grpc`, string(g))
		}
	}, time.Minute, 50*time.Millisecond)
}

func TestServerIsQuiet(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestStopLeavesNoFiles")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Run())
	require.Empty(t, stderr.String())
}

func TestStartHonoursItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := testenv.Start(ctx, testenv.Options{})
	require.ErrorIs(t, err, context.Canceled)
}
