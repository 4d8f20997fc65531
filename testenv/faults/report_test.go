package faults

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// The test runs its own binary, in which it sweeps a buggy operator and fails.
func TestFailureReadsLikeABugReportAndItsCommandRepeatsIt(t *testing.T) {
	t.Parallel()
	const child = "FAULTS_TEST_CHILD"
	if os.Getenv(child) != "" {
		Sweep(t, widgetScenario(reconciler.retriesBlindly, false, createOnly), Options{
			Server: testenv.Options{Scheme: testScheme(), Controllers: testenv.NoControllers}, Setup: installWidgets, Skip: only(LostReply), Patience: 300 * time.Millisecond,
		})
		return
	}
	failing := func(pattern string) string {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
		cmd.Env = append(os.Environ(), child+"=1")
		out, err := cmd.CombinedOutput()
		require.Error(t, err, "%s", out)
		return regexp.MustCompile(`(?m)^ +`).ReplaceAllString(string(out), "")
	}

	out := failing("^" + t.Name() + "$")
	t.Log(out)
	for _, want := range []string{
		"--- FAIL: " + t.Name() + "/create/lost-reply/call_create-bucket",
		"1 widgets account for",
		`fault:   lost-reply in step "create": this request took effect, but its reply was lost`,
		"request: call create-bucket",
		"(test) create widgets ns/a: 201\n-- the operator starts\nwatch ",
		"=> call create-bucket: ok, reply lost\ncall create-bucket: ok\nupdate widgets/status ns/a: 200",
		"2 points: 1 passed, 1 failed, 0 could not tell, 0 not reached",
		" points are skipped", // more of them where the informers must list
	} {
		require.Contains(t, out, want)
	}

	command := regexp.MustCompile(`go test -run '(.*)' (\S+)`).FindStringSubmatch(out)
	require.NotNil(t, command)
	require.True(t, strings.HasSuffix(command[2], "/testenv/faults"), command[2])
	require.Contains(t, failing(command[1]), "1 points: 0 passed, 1 failed")
}
