//go:build unix

package main

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// asOperator is the argument that makes the test binary an operator.
const asOperator = "as-operator"

// operate polls, and makes a ConfigMap for each tier that a widget has had. A
// careless operator does not try that again, and a brief one polls only once.
func operate(manner string) error {
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	cfg.QPS = -1
	widgets := dynamic.NewForConfigOrDie(cfg).Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"})
	core, done := kubernetes.NewForConfigOrDie(cfg).CoreV1(), map[string]bool{}
	return wait.PollUntilContextCancel(context.Background(), 30*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		list, err := widgets.List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		for _, w := range list.Items {
			if name := w.GetLabels()["tier"]; !done[name] {
				_, err := core.ConfigMaps(w.GetNamespace()).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
				done[name] = client.IgnoreAlreadyExists(err) == nil || manner == "careless"
			}
		}
		return manner == "brief", nil
	})
}

func widgetFile(t *testing.T, name, tier string) string {
	file := filepath.Join(t.TempDir(), "widget.yaml")
	text := "{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: " + name + ", labels: {tier: " + tier + "}}}"
	require.NoError(t, os.WriteFile(file, []byte("---\n"+text), 0o600))
	return file
}

func faultsArgs(t *testing.T, manner string, flags ...string) []string {
	args := append([]string{"faults", "--crd", "testdata", "--sample", widgetFile(t, "a", "basic"), "--patience", "500ms"}, flags...)
	return append(args, operator(t, manner)...)
}

func startFaults(t *testing.T, manner string, flags ...string) *process {
	return start(t, faultsArgs(t, manner, flags...)...)
}

func TestFaultsFindsEachBugOfAProgramAndPassesItsTwin(t *testing.T) {
	t.Parallel()
	const point = "edit/server-error/create_configmaps_shop_gold"
	flags := []string{"--edit", widgetFile(t, "a", "gold"), "--run", "^edit/(server-error|lost-reply|throttled)/", "--skip", "throttled"}
	code, out := startFaults(t, "careless", flags...).end(t)
	require.Equal(t, exitFindings, code, out)
	for _, want := range []string{
		"--- failed: " + point, "configmaps shop/gold: is missing", "repeat it with: --run '^" + point + "$'",
		"failed: 2 points: 1 passed, 1 failed",
	} {
		require.Contains(t, out, want)
	}

	code, report := reportOf[jsonReport](t, faultsArgs(t, "careful", flags...)...)
	require.Zero(t, code, report)
	require.Equal(t, faults.Passed, report.Verdict)
	require.Contains(t, report.Results, jsonResult{Point: point, Verdict: faults.Passed})
}

func TestFaultsSaysWhyItCouldNotTell(t *testing.T) {
	t.Parallel()
	misspelt := filepath.Join(t.TempDir(), "widget.yaml")
	require.NoError(t, os.WriteFile(misspelt, []byte("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: b, lables: {}}"), 0o600))
	for want, p := range map[string]*process{
		"metadata.lables":   startFaults(t, "careful", "--sample", misspelt),
		"./absent":          start(t, "faults", "--crd", "testdata", "--sample", widgetFile(t, "a", "basic"), "--", "./absent"),
		`"B" is invalid`:    startFaults(t, "careful", "--sample", widgetFile(t, "B", "basic")),
		"none of the rules": startFaults(t, "careful", "--waive", "all"),
		"must keep running": startFaults(t, "brief"),
	} {
		code, out := p.end(t)
		require.Equal(t, exitTrouble, code, out)
		require.Contains(t, out, "--- could not tell: without faults")
		require.Contains(t, out, want)
	}
}

func TestFaultsLeavesNothingWhenItIsInterrupted(t *testing.T) {
	t.Parallel()
	p := startFaults(t, "careful")
	require.Equal(t, "without faults: passed", p.line(t))
	p.line(t) // Other points are being played now.
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	code, out := p.end(t)
	require.Equal(t, exitTrouble, code, out)
	require.Contains(t, out, "could not tell: interrupted")
}
