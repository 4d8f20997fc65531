package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// asProgram is the argument that makes the test binary an operator.
const asProgram = "as-program"

func runAsProgram(fixed bool) int {
	fmt.Println("widget operator, starting")
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err == nil {
		cfg.QPS = -1
		err = widgetScenario(reconciler.generatesAName, fixed, createOnly)(Cluster{}).Operator(context.Background(), cfg)
	}
	fmt.Println(err)
	return 1
}

func TestAProgramFailsWhereItDoesInProcess(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	all := sweepVerdicts(t, func(c Cluster) Scenario {
		return Scenario{Operator: Program(self, asProgram, "false"), Steps: withoutChecks(createOnly)(world{Client: c.Client})}
	}, Options{Skip: only(CrashBefore, LostReply, Lag, Restart)})
	require.Len(t, all, 7)
	all.requireFailures(t, "create/lost-reply/create_configmaps_ns_*", "create/crash-before/update_widgets.status_ns_a", "create/lag/update_widgets.status_ns_a")
	require.ErrorContains(t, all["create/lost-reply/create_configmaps_ns_*"], "output:\n  widget operator, starting")
}

func TestAProgramThatDoesNotRunIsCouldNotTellWithItsOutput(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("needs sh")
	}
	for want, command := range map[string][]string{
		"missing: no such file":                      {filepath.Join(t.TempDir(), "missing")},
		"exit status 2\noutput:\n  unknown flag":     {"sh", "-c", "echo unknown flag >&2; exit 2"},
		"server in $KUBECONFIG\noutput:\n  usage: x": {"sh", "-c", "sleep 0.5; echo usage: x"},
	} {
		s := testSweep(t, func(Cluster) Scenario {
			return Scenario{Operator: Program(command[0], command[1:]...), Steps: []Step{{Name: "a"}}}
		}, Options{})
		requireCouldNotTell(t, s, want)
	}
}

func TestATimeOutSaysThatTheProgramNeverConnected(t *testing.T) { // not parallel, so that it gets the server that it reserved
	if _, err := exec.LookPath("sleep"); err != nil {
		t.Skip("needs sleep")
	}
	s := testSweep(t, func(Cluster) Scenario {
		return Scenario{Operator: Program("sleep", "600"), Steps: []Step{{Name: "a"}}}
	}, Options{})
	release, err := s.runner.Reserve(t.Context()) // The time-out also bounds a server's set-up.
	require.NoError(t, err)
	release()
	s.runner.Timeout = 2 * time.Second
	requireCouldNotTell(t, s, "sleep has made no request to the server in $KUBECONFIG")
}
