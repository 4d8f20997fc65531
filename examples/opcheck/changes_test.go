//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv/changes"
)

// sweepArgs has a CRD whose spec has the properties, and a sample of it. The test's
// operator keeps a ConfigMap that it never deletes, and never restores.
func sweepArgs(t *testing.T, verb, properties string) []string {
	dir := filepath.Join(t.TempDir(), "it's here")
	require.NoError(t, os.Mkdir(dir, 0o700))
	crd, err := os.ReadFile(filepath.Join("testdata", "widgets.yaml"))
	require.NoError(t, err)
	both := "\ufeff" + strings.Replace(string(crd), "description: A test kind.", "properties: {spec: {type: object, properties: {"+properties+"}}}", 1) +
		"---\r\napiVersion: example.com/v1\r\nkind: Widget\r\nmetadata: {name: a, labels: {tier: gold}}\r\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "all.yaml"), []byte(both), 0o600))
	return []string{verb, "--crd", dir, "--sample", dir, "--patience", "300ms", "--quiet", "100ms"}
}

func operator(t *testing.T, manner string) []string {
	self, err := os.Executable()
	require.NoError(t, err)
	return []string{"--", self, asOperator, manner}
}

func TestChangesFindsEachBugAndItsCommandRepeatsIt(t *testing.T) {
	t.Parallel()
	args := append(sweepArgs(t, "changes", "size: {type: integer}"), "--max-changes", "1", "--value", "spec.size=7")
	p := start(t, append(args, operator(t, "careful")...)...)
	code, out := p.end(t)
	require.Equal(t, exitFindings, code, out)
	for _, want := range []string{"planned 2 changes", "--- leak: after the samples are deleted", "configmaps default/gold: is still there", "--- not-restored", "spec.size changes nothing",
		"1 left out, since they are past the limit: spec.size/remove", "failed: findings: 2, exempt: 0, changes played: 1 of 2"} {
		require.Contains(t, out, want)
	}

	repeat := exec.CommandContext(t.Context(), "sh", "-c", regexp.MustCompile(`repeat it with: (.*)`).FindStringSubmatch(out)[1])
	repeat.Env = p.Env
	again, _ := repeat.Output()
	require.Contains(t, string(again), "failed: findings: 2, exempt: 0, changes played: 0 of 2")

	args = append(args, "--run", "sample", "--exempt", "object=configmaps/gold: kept: on purpose, for audits")
	code, report := reportOf[findingsReport](t, append(args, operator(t, "careful")...)...)
	require.Zero(t, code, report)
	require.Equal(t, "kept: on purpose, for audits", report.Exempted[0].Reason)
}

func TestUpgradeFindsEachBugOfTheCRDs(t *testing.T) {
	t.Parallel()
	args := append(sweepArgs(t, "upgrade", ""), "--old-crd", sweepArgs(t, "", "size: {type: integer}")[2])
	code, report := reportOf[findingsReport](t, append(append(args, operator(t, "careful")...), operator(t, "careful")...)...)
	require.Equal(t, exitFindings, code, report)
	require.Len(t, report.Findings, 1)
	require.Equal(t, changes.DataLoss, report.Findings[0].Kind)
	require.Contains(t, report.Findings[0].Repeat, " upgrade -o json --crd ")
}

func TestChangesListsThePlanWithNoProgram(t *testing.T) {
	t.Parallel()
	code, out := start(t, append(sweepArgs(t, "changes", "size: {type: integer}"), "--list", "--skip", "remove")...).end(t)
	require.Zero(t, code, out)
	require.Contains(t, out, "spec.size/set\nspec.size/change\n2 of 3 changes would be played\n")
}

func TestChangesAndUpgradeNameEachBugInTheirInput(t *testing.T) {
	t.Parallel()
	gadget := filepath.Join(t.TempDir(), "gadget.yaml")
	require.NoError(t, os.WriteFile(gadget, []byte("apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: b}"), 0o600))
	for want, args := range map[string][]string{
		"Gadget b fits no CRD":           append(sweepArgs(t, "changes", ""), "--sample", gadget, "--", "true"),
		"absent.yaml":                    append(sweepArgs(t, "changes", ""), "--sample", "absent.yaml", "--", "true"),
		"missing closing )":              append(sweepArgs(t, "changes", ""), "--run", "(", "--", "true"),
		"object=roles/a:b has no reason": append(sweepArgs(t, "changes", ""), "--exempt", "object=roles/a:b", "--", "true"),
		"no program is given":            sweepArgs(t, "changes", ""),
		"two programs are needed":        append(sweepArgs(t, "upgrade", ""), "--", "old", "--"),
		"is not like 'field=":            append(sweepArgs(t, "changes", ""), "--exempt", "spec.size: why", "--", "true"),
		"is not like spec.image":         append(sweepArgs(t, "changes", ""), "--value", "7", "--", "true"),
	} {
		code, out := start(t, args...).end(t)
		require.Equal(t, exitTrouble, code, out)
		require.Contains(t, out, want)
		code, report := reportOf[findingsReport](t, args...)
		require.Equal(t, exitTrouble, code)
		require.Contains(t, report.Error, want)
	}
}
