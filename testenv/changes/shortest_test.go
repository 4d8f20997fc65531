package changes_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// asChild makes the tests below, which must fail, run.
const asChild = "CHANGES_TEST_CHILD"

func TestWidgetChanges(t *testing.T) {
	if os.Getenv(asChild) == "" {
		t.Skip("another test runs it")
	}
	operator := operatorWith(keepsImage)
	changes.Sweep(t, operator, faults.Samples(t, "testdata/config/samples"), changes.Options{
		Server: testenv.Options{CRDs: testenv.Paths("testdata/config/crd")},
	})
}

func TestWidgetUpgrade(t *testing.T) {
	if os.Getenv(asChild) == "" {
		t.Skip("another test runs it")
	}
	oldRelease, newRelease := operatorWith(), operatorWith(addsAVariable, lengthensToken)
	changes.SweepUpgrade(t, changes.Upgrade{Old: oldRelease, New: newRelease}, faults.Samples(t, "testdata/config/samples"), changes.Options{
		Server: testenv.Options{CRDs: testenv.Paths("testdata/config/crd")},
		Exempt: []changes.Exemption{{Kind: changes.Restart, Object: "deployments", Reason: "the release notes announce it"}},
	})
}

// failing runs this test binary, in which the tests of the pattern must fail.
func failing(t *testing.T, pattern string) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
	cmd.Env = append(os.Environ(), asChild+"=1")
	out, err := cmd.CombinedOutput()
	require.Error(t, err, "%s", out)
	return string(out)
}

func TestEachBugFailsItsSubtestAndItsCommandRepeatsJustThat(t *testing.T) {
	t.Parallel()
	out := failing(t, "^TestWidgetChanges$")
	require.Len(t, regexp.MustCompile(`--- FAIL: TestWidgetChanges/`).FindAllString(out, -1), 1, out)
	require.Contains(t, out, "--- FAIL: TestWidgetChanges/spec.image/change")
	require.Contains(t, out, "findings: 1, exempt: 0, changes played: 15 of 15")

	command := regexp.MustCompile(`go test -run '(.*)' \S+/testenv/changes`).FindStringSubmatch(out)
	require.NotNil(t, command, out)
	require.Contains(t, failing(t, command[1]), "findings: 1, exempt: 0, changes played: 1 of 15")
}

func TestEachBugOfAnUpgradeFailsTheTest(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `(?s)regenerated: in the upgrade.*go test -run '\^TestWidgetUpgrade\$'.*exempt: the release notes`, failing(t, "^TestWidgetUpgrade$"))
}
