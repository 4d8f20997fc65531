package testenv_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Options stays comparable.
var _ = map[testenv.Options]bool{{CRDs: testenv.FS(fstest.MapFS{})}: true}

func TestABadOptionIsAClearErrorAndLeavesNothing(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	webhooks := func(old, replacement string) testenv.Options {
		return testenv.Options{Webhooks: edited(t, "webhook/manifests.yaml", old, replacement)}
	}
	for want, opts := range map[string]testenv.Options{
		"Options.CRDs: .*testdata/absent":               {CRDs: testenv.Paths("testdata/crd", "testdata/absent")},
		"Options.CRDs: .*testdata/rbac.* no C":          {CRDs: testenv.Paths("testdata/crd", "testdata/rbac")},
		"Options.CRDs: no file is named":                {CRDs: testenv.Paths()},
		"Options.CRDs: a file system is nil":            {CRDs: testenv.FS(nil)},
		"Options.Controllers: 256":                      {Controllers: 256},
		"Options.Controllers: .*NoControllers":          {Controllers: testenv.NoControllers | testenv.Rollouts},
		"Options.Webhooks: .*testdata/absent":           {Webhooks: testenv.Paths("testdata/absent")},
		"Options.Webhooks: found no Mutating":           {Webhooks: testenv.Paths("testdata/crd")},
		"manifests.yaml, document 1: yaml: line":        webhooks("[v1]", "[v1"),
		`document 1: unknown field "webhooks.0..rule"`:  webhooks("rules:", "rule:"),
		`document 1: (?s:.*)"sideEffects" already set`:  webhooks("failurePolicy: Fail", "sideEffects: None"),
		"document 1: the apiVersion of a Mutating":      webhooks("k8s.io/v1", "k8s.io/v1beta1"),
		`"mtimer.example.com" .* sideEffects is "Some"`: webhooks("None", "Some"),
		`an operation is "CRATE"`:                       webhooks("CREATE", "CRATE"),
		"needs either a service or a url":               webhooks("service:", "# service:"),
		// Only the running server finds this one.
		"Options.CRDs: .*crd/timers.yaml.*whole": {CRDs: edited(t, "crd/timers.yaml", "integer", "whole")},
	} {
		_, err := testenv.Start(t.Context(), opts)
		require.Error(t, err, want)
		require.Regexp(t, want, err.Error())
		left, err := os.ReadDir(tmp)
		require.NoError(t, err)
		require.Empty(t, left, want)
		threads, err := filepath.Glob("/proc/self/task/*/children") // none but on Linux
		require.NoError(t, err)
		for _, thread := range threads {
			children, _ := os.ReadFile(thread) // the thread may have ended
			require.Empty(t, string(children), want)
		}
	}
}

func TestManifestsAreReadAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	raw, err := os.ReadFile("testdata/webhook/manifests.yaml")
	require.NoError(t, err)
	docs := strings.Split(string(raw), "---\n")
	named := func(name string) string { return strings.Replace(docs[1], "mutating-webhook-configuration", name, 1) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(named("utf16")+"---\n"+named("windows"), "\n", "\r\n"))
	require.NoError(t, err)
	item, err := yaml.YAMLToJSON([]byte(named("listed")))
	require.NoError(t, err)
	srv := testenv.NewWith(t, testenv.Options{Embedded: true, Webhooks: testenv.FS(fstest.MapFS{
		"a.yaml":         {Data: []byte(utf16)},
		"nested/b.YML":   {Data: []byte("\ufeff---\n---\n# nothing\n--- # a comment\n" + named("bom") + "...\n---\n")},
		"c.json":         {Data: []byte(`{"apiVersion":"v1","kind":"List","items":[` + string(item) + `]}`)},
		"patch.yaml":     {Data: []byte("- {op: remove, path: /a}")},
		".hidden/d.yaml": {Data: []byte("{")},
		"README.md":      {Data: []byte("{")},
	})})
	var list admissionv1.MutatingWebhookConfigurationList
	require.NoError(t, srv.Client().List(t.Context(), &list))
	var names []string
	for _, config := range list.Items {
		names = append(names, config.Name)
	}
	require.Equal(t, []string{"bom", "listed", "utf16", "windows"}, names)
}
