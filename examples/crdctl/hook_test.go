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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// The chart is laid out as the README says.
func TestAChartWithTheHookLosesNoFieldInAnyOrderOfInstallsAndLeavesNoRights(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"helm", "helm3"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil || os.Getenv("KUBEBUILDER_ASSETS") == "" {
				t.Skipf("needs %s, and KUBEBUILDER_ASSETS for RBAC", program)
			}
			tryChart(t, program)
		})
	}
}

func tryChart(t *testing.T, program string) {
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	admin := newShell(t, srv.Kubeconfig())
	hook, err := os.ReadFile("hook.yaml")
	require.NoError(t, err)
	helm := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, append(args, "--kubeconfig", admin.kubeconfig, "--namespace", "default")...)
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
		return cmd
	}
	crds := map[string]string{
		"1.0.0": manifest("Widget", "v1", "size"),
		"1.1.0": manifest("Widget", "v1", "size: {type: string}, color"),
		"1.2.0": manifest("Widget", "v1", "size: {type: string}, color: {type: string}, note"),
	}
	pack := func(version, folder string) (chart string) {
		chart = t.TempDir()
		require.NoError(t, os.CopyFS(chart, fstest.MapFS{
			"Chart.yaml":             {Data: []byte("{apiVersion: v2, name: widget, version: 1.0.0, appVersion: " + version + "}")},
			folder + "/widgets.yaml": {Data: []byte(crds[version])},
			"templates/hook.yaml":    {Data: hook},
		}))
		return chart
	}
	release := func(version, want string) {
		const folder = "files"
		chart := pack(version, folder)
		cmd := helm("upgrade", "--install", "widget", chart)
		require.NoError(t, cmd.Start())
		runJob(t, srv, filepath.Join(chart, folder))
		require.NoError(t, cmd.Wait())
		admin.expect(0, "in-sync", crds[want], "check -f - --release", want)
	}
	uninstall := func() { require.NoError(t, helm("uninstall", "widget").Run()) }

	release("1.0.0", "1.0.0")
	release("1.1.0", "1.1.0")
	red := widget(map[string]any{"color": "red"})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, srv.Client().Create(t.Context(), red, client.FieldValidation("Strict")))
	}, time.Minute, 100*time.Millisecond)
	uninstall()
	release("1.0.0", "1.1.0")
	require.NoError(t, srv.Client().Patch(t.Context(), red, client.RawPatch(types.MergePatchType, []byte(`{"size":"L"}`))))
	assert.Equal(t, "red", red.Object["color"])
	uninstall()
	release("1.2.0", "1.2.0")
	uninstall()

	for _, o := range []client.Object{&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}, &corev1.ServiceAccount{}, &batchv1.Job{}} {
		o.SetNamespace("default")
		o.SetName("widget-crds")
		testenv.WaitGone(t, srv.Client(), o)
	}

	render := helm("template", pack("1.0.0", "crds"))
	render.Stderr = nil
	out, err := render.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "move the CRDs out of crds/")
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
