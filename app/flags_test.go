package app_test

import (
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func ExampleNewManager() {
	var flags app.Flags
	flags.Bind(flag.CommandLine)
	flag.Parse()
	cfg, err := flags.Config()
	if err != nil {
		log.Fatal(err)
	}
	mgr, err := app.NewManager(cfg, flags, manager.Options{Scheme: testfixture.Scheme(), LeaderElectionID: "widgets"}, &testfixture.Widget{})
	if err != nil {
		log.Fatal(err)
	}
	_ = mgr // add the App as usual
}

func parseFlags(args ...string) (flags app.Flags, err error) {
	fs := flag.NewFlagSet("operator", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	flags.Bind(fs)
	err = fs.Parse(args)
	return flags, err
}

func TestFlagsPutTheLeaseInTheNamespaceOfTheKubeconfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(`{
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
		"contexts": [{"name": "c", "context": {"cluster": "c", "namespace": "team"}}],
		"current-context": "c"}`), 0o600))
	flags, err := parseFlags("--kubeconfig", path)
	require.NoError(t, err)
	cfg, err := flags.Config()
	require.NoError(t, err)
	assert.Equal(t, "https://127.0.0.1:1", cfg.Host)
	assert.Negative(t, cfg.QPS)
	assert.Equal(t, "team", flags.LeaderElectionNamespace)

	require.NoError(t, os.Remove(path))
	_, err = flags.Config()
	assert.ErrorContains(t, err, "--kubeconfig")
}

func TestFlagsOverrideNoOptionInSilence(t *testing.T) {
	for _, opts := range []manager.Options{
		{LeaderElection: true}, {LeaderElectionNamespace: "team"}, {HealthProbeBindAddress: ":1"}, {Metrics: metricsserver.Options{BindAddress: ":1"}},
	} {
		_, err := app.NewManager(&rest.Config{Host: "https://127.0.0.1:1"}, app.Flags{}, opts)
		assert.ErrorContains(t, err, "in the flags")
	}
}

func TestFlagsRefuseASelectorThatCannotWork(t *testing.T) {
	_, err := parseFlags("--watch-label-selector", "shard in a")
	assert.ErrorContains(t, err, "watch-label-selector")

	_, err = app.NewManager(&rest.Config{}, app.Flags{WatchLabelSelector: "shard=a"}, manager.Options{})
	assert.ErrorContains(t, err, "each kind to divide")
}
