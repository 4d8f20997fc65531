package faults

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

type widgetDefaulter struct{}

func (widgetDefaulter) Default(_ context.Context, w *Widget) error {
	w.Labels = map[string]string{"defaulted": "true"}
	return nil
}

func TestWebhooksAnswerWhileTheOperatorIsDown(t *testing.T) {
	t.Parallel()
	Sweep(t, widgetScenario(reconciler.savesFinalizerLate, true, func(w world) []Step {
		return []Step{step("create", w.create, func(ctx context.Context) error {
			widget := &Widget{}
			err := w.Get(ctx, client.ObjectKey{Namespace: "ns", Name: "a"}, widget)
			if err == nil && (len(widget.Labels) == 0 || len(widget.Finalizers) == 0) {
				err = errors.New("the webhook or the operator has not seen it")
			}
			return err
		})}
	}), Options{
		Server: testenv.Options{Scheme: testScheme(), CRDs: testenv.Paths("testdata/config/crd"), Webhooks: testenv.Paths("testdata/config/webhook")},
		ServeWebhooks: func(mgr ctrl.Manager) error {
			return ctrl.NewWebhookManagedBy(mgr, &Widget{}).WithDefaulter(widgetDefaulter{}).Complete()
		},
		Skip: only(CrashBefore), Parallel: 1,
	})
}

func TestSamplesLoadAsPeopleSaveThemOrNameTheirMistake(t *testing.T) {
	const a, b = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"b"}}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a)
	require.NoError(t, err)
	for text, want := range map[string]string{
		"---\n# none\n---\n" + a + "---\n" + b + "\n---\n":                          "^ab$",
		"\ufeffapiVersion: v1\r\nkind: Secret\r\nmetadata:\r\n  name: a\r\n---\r\n": "^a$",
		utf16: "^a$",
		`{"apiVersion":"v1","kind":"List","items":[` + b + "]}":     "^b$",
		a + "---\nstringData: {k: hunter2}\n":                       "x.yaml, document 2: it is not an object with an apiVersion and a kind$",
		a + "---\n\tx":                                              "x.yaml, document 2: ",
		"apiVersion: v1\nkind: Secret\nmetadata: {generateName: a}": "it needs a metadata.name",
		"# none": "there is no object in",
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "x.yaml"), []byte(text), 0o600))
		objects, err := ReadSamples(dir)
		var got string
		for _, obj := range objects {
			got += obj.GetName()
		}
		if err != nil {
			got = err.Error()
		}
		require.Regexp(t, want, got)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{"more/a.yaml": {Data: []byte(a)}, "more/kustomization.yaml": {Data: []byte("resources: [a.yaml]")}}))
	nested, err := ReadSamples(dir)
	require.NoError(t, err)
	require.Len(t, nested, 1)

	_, err = ReadSamples("testdata/missing")
	require.ErrorIs(t, err, os.ErrNotExist)
}
