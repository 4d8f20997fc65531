package testenv_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// shared is set only in the process that the test below starts.
var shared *testenv.Server

func TestMain(m *testing.M) {
	if os.Getenv("TESTENV_SHARED") != "" {
		testenv.Main(m, &shared, testenv.Options{Embedded: true, CRDs: testenv.Paths("testdata/crd")})
	}
	m.Run()
}

func TestGoTestSeesWhatASharedServerWasMadeFrom(t *testing.T) {
	if shared != nil {
		shared.Client()
		return
	}
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log") // from which go test makes its cache key
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.testlogfile="+log)
	cmd.Env = append(os.Environ(), "TESTENV_SHARED=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	inputs, err := os.ReadFile(log)
	require.NoError(t, err)
	require.Contains(t, string(inputs), "getenv KUBEBUILDER_ASSETS\n")
	require.Contains(t, string(inputs), "timers.yaml\n")
}
