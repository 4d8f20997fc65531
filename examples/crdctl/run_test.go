package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// manifest is a cluster-scoped CRD with one version and one field.
func manifest(kind, version, field string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: %s, plural: %[1]ss}
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s: {type: string}}}}}]
`, strings.ToLower(kind), kind, version, field)
}

func widget(fields map[string]any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{Object: fields}
	o.SetAPIVersion("example.com/v1")
	o.SetKind("Widget")
	o.SetName("a")
	return o
}

type shell struct {
	t          *testing.T
	kubeconfig string
}

func newShell(t *testing.T, kubeconfig []byte) shell {
	return shell{t, writeFile(t, "kubeconfig", string(kubeconfig))}
}

func shellAt(t *testing.T, mock *httptest.Server) shell {
	return newShell(t, fmt.Appendf(nil, `{"current-context":"a","contexts":[{"name":"a","context":{"cluster":"a"}}],"clusters":[{"name":"a","cluster":{"server":%q}}]}`, mock.URL))
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s shell) run(ctx context.Context, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	code = run(ctx, append(args, "--kubeconfig", s.kubeconfig), strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

// expect runs a command line, and holds its exit status and a part of its output.
func (s shell) expect(wantCode int, want, stdin, commandLine string, more ...string) (stdout string) {
	s.t.Helper()
	code, stdout, stderr := s.run(s.t.Context(), stdin, append(strings.Fields(commandLine), more...)...)
	assert.Equal(s.t, wantCode, code, "%s: %s", commandLine, stderr)
	assert.Contains(s.t, stdout+stderr, want, commandLine)
	return stdout
}

func TestTheLifeOfACRDGivesTheDocumentedExitStatuses(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	sh := newShell(t, srv.Kubeconfig())
	v1, v2 := manifest("Widget", "v1", "size"), manifest("Widget", "v2", "size")

	sh.expect(1, "absent", "", "exists example.com/v1 Widget")
	sh.expect(0, "widgets.example.com created (dry run)\n", v1, "apply -f - --dry-run")
	sh.expect(1, "widgets.example.com missing\n", v1, "check -f -")
	gadgets := writeFile(t, "gadgets.yaml", manifest("Gadget", "v1", "size")+"---\nkind: Secret\n")
	out := sh.expect(0, "kind Secret", v1, "apply --release v1.0.0 -f - -f", gadgets)
	assert.ElementsMatch(t, []string{"gadgets.example.com created", "widgets.example.com created", ""}, strings.Split(out, "\n"))
	sh.expect(0, "exists", "", "exists example.com/v1 Widget")
	sh.expect(0, "in-sync", v1, "check -f -")
	sh.expect(0, "newer release v1.0.0", v2, "apply -f - --release v0.9.0")
	sh.expect(1, "this manifest has none", v2, "apply -f -")
	sh.expect(1, "drifted: spec.versions[0].name", v2, "check -f - --release v1.0.0")
	sh.expect(2, "the API server rejects it", strings.Replace(v1, "string", "text", 1), "apply -f - --release v2.0.0")

	require.NoError(t, srv.Client().Create(t.Context(), widget(map[string]any{"size": "L"})))
	sh.expect(1, "size would be pruned and is used by a", manifest("Widget", "v1", "color"), "apply -f - --release v2.0.0")
	var refusal line
	require.NoError(t, json.Unmarshal([]byte(sh.expect(1, "--migrate", v2, "apply -f - --release v2.0.0 -o json")), &refusal))
	assert.Equal(t, "refused", refusal.Status)
	assert.Contains(t, refusal.Error, "storedVersions")
	sh.expect(0, "migrated", v2, "apply -f - --release v2.0.0 --migrate")

	sh.expect(1, "instances exist: a", v2, "delete -f -")
	sh.expect(0, "deleted", v2, "delete -f - --force")
	sh.expect(0, "absent", v2, "delete -f -")
	sh.expect(1, "absent", "", "exists example.com/v2")
}

func TestDowngradeAndAllowLossyVersionsReachTheInstaller(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	sh, plain := newShell(t, srv.Kubeconfig()), manifest("Widget", "v1", "size")
	sh.expect(0, "created", plain, "apply -f - --release v2.0.0")
	sh.expect(0, "updated", plain, "apply -f - --release v1.0.0 --downgrade")
	require.NoError(t, srv.Client().Create(t.Context(), widget(nil)))
	lossy := strings.Replace(plain, "[{name: v1", "[{name: v2, served: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: string}, color: {type: string}}}}}, {name: v1", 1)
	sh.expect(1, "v1 lacks color", lossy, "apply -f - --release v3.0.0")
	sh.expect(0, "updated", lossy, "apply -f - --release v3.0.0 --allow-lossy-versions")
}

func TestTimeoutEndsAWaitForASilentServer(t *testing.T) {
	t.Parallel()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	code, _, stderr := shellAt(t, silent).run(ctx, "", "exists", "example.com/v1", "--timeout", "100ms")
	require.NoError(t, ctx.Err(), "--timeout did not end it")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "cannot tell")
}

func TestGuardRestoresAndProtectsUntilInterrupted(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	sh, widgets := newShell(t, srv.Kubeconfig()), manifest("Widget", "v1", "size")
	testenv.Run(t, func(ctx context.Context) error {
		if code, _, stderr := sh.run(ctx, widgets, "guard", "-f", "-", "--protect"); code != exitDone {
			return fmt.Errorf("exit status %d: %s", code, stderr)
		}
		return nil
	})
	await := func(want int, args ...string) {
		require.Eventually(t, func() bool {
			code, _, _ := sh.run(t.Context(), widgets, append(args, "-f", "-")...)
			return code == want
		}, time.Minute, 50*time.Millisecond)
	}
	await(exitDone, "check")
	sh.expect(0, "updated", manifest("Widget", "v1", "color"), "apply -f - --downgrade")
	await(exitDone, "check")
	if srv.Real() {
		await(exitRefused, "delete", "--dry-run")
	}
}

func TestGuardExitsWith2IfItsManagerFails(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers}).Kubeconfig())
	taken := httptest.NewServer(http.NotFoundHandler())
	defer taken.Close()
	sh.expect(2, "failed to start metrics server", manifest("Widget", "v1", "size"), "guard -f - --metrics-bind-address", taken.Listener.Addr().String())
}

func TestBadUsageBadInputAndNoAnswerExitWith2(t *testing.T) {
	t.Parallel()
	forbidding := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer forbidding.Close()
	sh := shellAt(t, forbidding)
	for commandLine, want := range map[string]string{
		"":                          "no command",
		"install":                   "unknown command",
		"apply":                     "needs -f",
		"apply crds.yaml":           "put -f before",
		"apply -f - --protect":      "does not take --protect",
		"apply -f - --frce":         "unknown flag",
		"apply -f - -o yaml":        "text or json",
		"apply -f - --release next": "semantic version",
		"apply -f absent.yaml":      "absent.yaml",
		"apply -f -":                "widgets.example.com failed",
		"check -f -":                "widgets.example.com unknown",
		"exists":                    "GROUP/VERSION",
		"exists example.com":        "GROUP/VERSION",
		"exists example.com/":       "group and version",
		"exists example.com/v1":     "cannot tell",
	} {
		sh.expect(2, want, manifest("Widget", "v1", "size"), commandLine)
	}
	sh.expect(2, "standard input, document 1 (line 1): this is a template", "{{- if .Values.crds }}\n", "apply -f -")
	sh.expect(2, "skipped 980 more", strings.Repeat("kind: Secret\n---\n", 1000)+manifest("Widget", "v1", "size"), "check -f -")
	sh.expect(0, "Exit status", "", "--help")
}
