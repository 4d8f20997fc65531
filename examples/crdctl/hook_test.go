package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// The chart is laid out as the README says.
func TestAChartWithTheHookAndAnInstanceInstallsUpgradesAndLeavesNoRights(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("helm"); err != nil || os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Skip("needs helm, and KUBEBUILDER_ASSETS for RBAC")
	}
	srv := testenv.New(t)
	admin := newShell(t, srv.Kubeconfig())
	hook, err := os.ReadFile("hook.yaml")
	require.NoError(t, err)
	helm := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "helm", append(args, "--kubeconfig", admin.kubeconfig, "--namespace", "default")...)
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
		return cmd
	}
	release := func(version, field string) {
		crd, chart := manifest("Widget", "v1", "size: {type: string}, "+field), t.TempDir()
		require.NoError(t, os.CopyFS(chart, fstest.MapFS{
			"Chart.yaml":            {Data: []byte("{apiVersion: v2, name: widget, version: 1.0.0, appVersion: " + version + "}")},
			"crds/widgets.yaml":     {Data: []byte(crd)},
			"templates/hook.yaml":   {Data: hook},
			"templates/widget.yaml": {Data: []byte("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, size: L}")},
		}))
		cmd := helm("upgrade", "--install", "widget", chart)
		require.NoError(t, cmd.Start())
		runJob(t, srv, filepath.Join(chart, "crds"))
		require.NoError(t, cmd.Wait())
		admin.expect(0, "in-sync", crd, "check -f - --release", version)
	}
	release("1.0.0", "unused")
	release("1.1.0", "color")
	require.NoError(t, helm("uninstall", "widget").Run())

	for _, o := range []client.Object{&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}, &corev1.ServiceAccount{}, &batchv1.Job{}} {
		o.SetNamespace("default")
		o.SetName("widget-crds")
		testenv.WaitGone(t, srv.Client(), o)
	}
	admin.expect(0, "deleted", manifest("Widget", "v1", "size"), "delete -f -")
}

// runJob does what a cluster would with the hook's Job, whose image holds crds.
func runJob(t *testing.T, srv *testenv.Server, crds string) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "widget-crds"}}
	testenv.WaitFor(t, srv.Client(), job, func(*batchv1.Job) bool { return true })
	pod := job.Spec.Template.Spec
	args := slices.Clone(pod.Containers[0].Args)
	args[slices.Index(args, "/crds")] = crds

	config, err := clientcmd.Load(srv.Kubeconfig())
	require.NoError(t, err)
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:default:" + pod.ServiceAccountName
	}
	kubeconfig, err := clientcmd.Write(*config)
	require.NoError(t, err)
	sh := newShell(t, kubeconfig)
	// New rights take a moment to come into force, and a Job is retried too.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		code, _, stderr := sh.run(t.Context(), "", args...)
		assert.Equal(c, exitDone, code, stderr)
	}, time.Minute, 100*time.Millisecond)

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	require.NoError(t, srv.Client().Status().Update(t.Context(), job))
}
