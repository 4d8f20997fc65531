package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestEveryStepIsObservedAndKeepGivesAWorkingKubeconfig(t *testing.T) {
	r, w := io.Pipe()
	stop := testenv.Run(t, func(ctx context.Context) error {
		defer func() { _ = w.Close() }()
		return run(ctx, w, true)
	})
	var printed, path string
	for lines := bufio.NewScanner(r); path == "" && lines.Scan(); {
		printed += lines.Text() + "\n"
		_, path, _ = strings.Cut(lines.Text(), "KUBECONFIG=")
	}
	require.Equal(t, 11, strings.Count(printed, "ok  "), printed)
	require.Equal(t, 3, strings.Count(printed, "patch mirrors"), printed)

	cfg, err := clientcmd.BuildConfigFromFlags("", path)
	require.NoError(t, err)
	_, err = discovery.NewDiscoveryClientForConfigOrDie(cfg).ServerResourcesForGroupVersion("mirror.example.com/v1alpha1")
	require.NoError(t, err)
	stop()
	require.NoFileExists(t, path)
}

// onWrite is an output that calls a function for each line.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestAStepThatIsNotObservedFailsTheDemo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, run(ctx, onWrite(cancel), false), context.Canceled)
}

func TestAFailureEndsTheProcessWithStatus1(t *testing.T) {
	const child = "DEMO_TEST_CHILD"
	if os.Getenv(child) != "" {
		os.Args = os.Args[:1]
		main()
		return
	}
	absent := filepath.Join(t.TempDir(), "absent") // so the server has no place for its files
	demo := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	demo.Env = append(os.Environ(), child+"=1", "TMPDIR="+absent, "TMP="+absent)
	out, _ := demo.CombinedOutput()
	require.Equal(t, 1, demo.ProcessState.ExitCode(), "%s", out)
	require.Contains(t, string(out), "demo: start API server")
}
