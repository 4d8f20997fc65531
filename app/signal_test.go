package app_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// childNamespace, if set, makes the test binary an operator whose Apply blocks.
const childNamespace = "APP_TEST_CHILD_NAMESPACE"

func childOperator(namespace string) (exitCode int) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	must(err)
	mgr, err := manager.New(cfg, manager.Options{
		Scheme:  testfixture.Scheme(),
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	must(err)
	a, err := app.New(mgr, hooks{Cleanup: succeed, Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "external"
		fmt.Println("blocked")
		<-ctx.Done()
		return app.Result{}, ctx.Err()
	}}, app.Options{Finalizer: ours})
	must(err)
	must(a.Builder().Complete(a))
	must(mgr.Start(signals.SetupSignalHandler()))
	return 0
}

func TestAfterSIGTERMTheStatusReachesTheNextProcessesCleanup(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	f := newFixture(t)
	f.Create("w")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, srv.Kubeconfig(), 0o600))
	child := exec.CommandContext(t.Context(), os.Args[0], kubeconfig)
	child.Env, child.Stderr = append(os.Environ(), childNamespace+"="+f.Namespace), t.Output()
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	require.True(t, bufio.NewScanner(stdout).Scan())
	require.NoError(t, child.Process.Signal(syscall.SIGTERM))
	require.NoError(t, child.Wait())

	cleaned := make(chan string, 1)
	f.Delete("w")
	f.start(hooks{Apply: succeed, Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
		cleaned <- w.Status.ID
		return app.Result{}, nil
	}}, app.Options{})
	require.Equal(t, "external", receive(t, cleaned))
}
