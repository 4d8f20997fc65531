package crdinstall

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
)

func cleanManifest(tb testing.TB) string {
	data, err := os.ReadFile("testdata/crd/widgets.yaml")
	require.NoError(tb, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func loadText(text string) (*Set, error) { return LoadReader("in.yaml", strings.NewReader(text)) }

// bodies is what Apply would send to an empty cluster.
func bodies(tb testing.TB, set *Set) string {
	var all []map[string]any
	for _, m := range set.crds {
		all = append(all, plan.New(m, nil, plan.Options{}).Body())
	}
	data, err := json.Marshal(all)
	require.NoError(tb, err)
	return string(data)
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

// savedForms holds the clean manifest in each form that must mean the same.
func savedForms(tb testing.TB) map[string]string {
	clean := cleanManifest(tb)
	compact, err := yaml.YAMLToJSON([]byte(clean))
	require.NoError(tb, err)
	asJSON := string(compact)
	tabbed, err := json.MarshalIndent(json.RawMessage(compact), "", "\t")
	require.NoError(tb, err)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	item := "- " + strings.ReplaceAll(clean, "\n", "\n  ")
	const other = "apiVersion: v1\nkind: ConfigMap\n"
	return map[string]string{
		"JSON":                    asJSON,
		"JSON with tabs":          string(tabbed),
		"JSON with escapes":       strings.NewReplacer("🙂", `\ud83d\ude42`, "/", `\/`).Replace(asJSON),
		"JSON stream":             `{"kind":"Secret"}` + asJSON,
		"JSON array":              "[" + asJSON + "]",
		"JSON between markers":    "---\n" + asJSON + "\n# end\n---\n",
		"one line of 4,096 bytes": asJSON + strings.Repeat(" ", 4096-len(asJSON)),
		"List":                    "apiVersion: v1\nkind: List\nmetadata:\nitems:\n" + item,
		"typed list":              "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinitionList\nitems:\n" + strings.Replace(item, "kind: CustomResourceDefinition", "", 1),
		"an empty typed list":     "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinitionList\n---\n" + clean,
		"leading marker":          "---\n" + clean,
		"trailing marker":         clean + "---",
		"doubled markers":         "---\n--- \n\n---\t# c\n" + clean + "---\n---\n",
		"comment, then a marker":  "# Generated.\n---\n" + clean + "---\n# The end.\n",
		"directive and end mark":  "%YAML 1.2\n---\n" + clean + "...\n",
		"null document":           "null\n---\n" + clean,
		"other kinds":             other + "---\n" + clean + "---\n" + other,
		"twice":                   clean + "---\n" + asJSON,
		"CRLF":                    "---\r\n" + crlf,
		"BOM":                     "\ufeff" + clean,
		"BOM before JSON":         "\ufeff{}" + asJSON,
		"files with BOMs, joined": "\ufeff" + other + "\ufeff---\n" + clean,
		"UTF-16LE":                asUTF16(crlf, binary.LittleEndian),
		"UTF-16BE":                asUTF16(asJSON, binary.BigEndian),
		"YAML 1.1 booleans":       strings.ReplaceAll(clean, "true", "yes"),
		"aliases":                 strings.NewReplacer("served: true", "<<: {served: &t true, name: v9}", "storage: true", "storage: *t").Replace(clean),
		"from kubectl get": strings.NewReplacer("metadata:\n", `metadata:
  uid: 6c1e
  resourceVersion: "7"
  generation: 3
  creationTimestamp: 2024-01-01T00:00:00Z
  managedFields: [{manager: kubectl}]
  ownerReferences: [{name: x}]
  finalizers: [customresourcecleanup.apiextensions.k8s.io]
  annotations:
    reconcilekit.dev/release: v9.0.0
    kubectl.kubernetes.io/last-applied-configuration: '{"description": "{{ .Values.name }}"}'
`, "    plural: widgets\n", "    plural: widgets\n    singular: widget\n    listKind: WidgetList\n  conversion: {strategy: None}\n").Replace(clean) +
			"status:\n  storedVersions: [v0]\n  conditions: null\n",
	}
}

func TestTheSameManifestSavedInAnyFormGivesTheSameCRD(t *testing.T) {
	want, err := loadText(cleanManifest(t))
	require.NoError(t, err)
	require.Contains(t, bodies(t, want), `A widget für 🙂 people. Its greeting may use {{ .Values.name }}.\n---\nThat line`)
	for name, text := range savedForms(t) {
		t.Run(name, func(t *testing.T) {
			got, err := loadText(text)
			require.NoError(t, err)
			assert.Equal(t, bodies(t, want), bodies(t, got))
		})
	}
}

func TestEveryDocumentOfEveryManifestFileIsLoadedAndTheRestReported(t *testing.T) {
	named := func(kind string) string {
		return strings.NewReplacer("Widget", kind, "widgets", strings.ToLower(kind)+"s").Replace(cleanManifest(t))
	}
	fsys := fstest.MapFS{
		"a.YAML":             {Data: []byte(named("Ant") + "---\n" + named("Bee"))},
		"deep/er/c.Yml":      {Data: []byte(named("Cat"))},
		"d.JSON":             {Data: []byte(savedForms(t)["JSON"])},
		"README.md":          {Data: []byte("Each CustomResourceDefinition: {{ is: here")},
		"kustomization.yaml": {Data: []byte("resources: [a.YAML]\n---\nkind: Kustomization")},
		"empty.yaml":         {Data: []byte("# Nothing.\n")},
		"..data/old.yaml":    {Data: []byte(named("Dog"))},
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fsys))
	want := []string{"ants.example.com", "bees.example.com", "cats.example.com", "widgets.example.com"}

	set, err := Load(fsys)
	require.NoError(t, err)
	assert.Equal(t, want, set.Names())
	assert.Equal(t, []string{
		"..data: hidden", "README.md: not a .yaml, .yml or .json file", "empty.yaml: empty",
		"kustomization.yaml, document 1 (line 1): no kind", "kustomization.yaml, document 2 (line 3): kind Kustomization",
	}, set.Skipped())

	set, err = LoadPaths(dir, filepath.Join(dir, "a.YAML"), filepath.Join(dir, "README.md"))
	require.NoError(t, err)
	assert.Equal(t, want, set.Names())

	bare := filepath.Join(t.TempDir(), "crds")
	require.NoError(t, os.WriteFile(bare, []byte(named("Eel")), 0o600))
	more, err := LoadPaths(bare)
	require.NoError(t, err)
	set, err = Merge(set.Only(want[0]), more)
	require.NoError(t, err)
	assert.Equal(t, []string{want[0], "eels.example.com"}, set.Names())

	_, err = LoadPaths(filepath.Join(dir, "absent.yaml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestFieldsNewerThanTheCompiledInTypesAreSentOn(t *testing.T) {
	set, err := loadText(strings.NewReplacer("  scope:", "  future: false\n  scope:", "default: 1", "x-kubernetes-future: []").Replace(cleanManifest(t)))
	require.NoError(t, err)
	assert.Contains(t, bodies(t, set), `"future":false`)
	assert.Contains(t, bodies(t, set), `"x-kubernetes-future":[]`)
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

// badDocuments maps a document to what its error must say.
func badDocuments(tb testing.TB) map[string]struct{ text, want string } {
	clean := cleanManifest(tb)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]struct{ text, want string }{
		"template conditional": {"{{- if .Values.crds }}\n" + clean + "{{- end }}\n", "helm template"},
		"template at the end":  {clean + "{{ end }}\n", "helm template"},
		"template as a value":  {edit("Namespaced", "{{ .Values.scope }}"), "helm template"},
		"template in quotes":   {edit("widget-operator", `"{{ .Chart.Name }}"`), "helm template"},
		"templated annotation": {edit("  labels:", "  annotations: {ca: '{{ .Release.Namespace }}/ca'}\n  labels:"), "helm template"},
		"v1beta1":              {edit("k8s.io/v1", "k8s.io/v1beta1"), "convert it to apiextensions.k8s.io/v1"},
		"no apiVersion":        {edit("apiVersion: apiextensions.k8s.io/v1\n", ""), "set them to"},
		"misspelt kind":        {edit("ResourceDefinition", "RessourceDefinition"), "set them to"},
		"duplicate key":        {edit("  scope:", "  group: again\n  scope:"), `line 12: duplicate key "group"`},
		"no marker":            {clean + clean, "put --- between"},
		"duplicate JSON key":   {`{"spec": {"a": 1, "a": 2}}`, `duplicate field "spec.a"`},
		"cut-off JSON":         {`{"spec": {"a": 1`, "did not find expected"},
		"braces in bad JSON":   {`{"description": "say {{ .name }}", "a": 1`, "did not find expected"},
		"text after the end":   {"{a: b}\nc: d\n", "did not find expected"},
		"tab":                  {edit("  scope:", "\tscope:"), "line 11: found a tab character"},
		"no-break space":       {edit("apiVersion: ", "apiVersion:\u00a0"), "yaml: line 2"},
		"Markdown fence":       {"```yaml\n" + clean + "```\n", "cannot start any token"},
		"no kind name":         {edit("kind: Widget", "kind:"), "lacks spec.names.kind"},
		"kustomize patch":      {"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.b.c}", "kustomize build"},
		"wrong name":           {edit("name: widgets.", "name: widget."), `set it to "widgets.example.com"`},
		"path in the name":     {edit("widgets", "../widgets"), "is not valid"},
		"no storage version":   {edit("storage: true", "storage: false"), "exactly one"},
		"unquoted label":       {edit("widget-operator", "1.10"), "put it in quotes"},
		"infinity":             {edit("maximum: 100", "maximum: .inf"), "no such number"},
		"alias bomb":           {aliasBomb(), "aliases expand"},
		"long aliased string":  {"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 1<<10) + "]", "aliases expand"},
		"long aliased key":     {"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("{*a : 1},", 1<<10) + "]", "aliases expand"},
		"too large":            {strings.Repeat("- a\n", 4<<20+1), "larger than 16 MiB"},
		"cut-off JSON stream":  {`{"kind": "Secret"} {"spec": `, "did not find expected"},
		"alias cycle":          {"a: &a [*a]", "refers to itself"},
		"merge cycle":          {"a: &a {<<: *a}", "refers to itself"},
		"deeper than a parser": {strings.Repeat("[", 20_000), "exceeded max depth"},
	}
}

func TestBadInputIsRefusedWithFileDocumentAndCause(t *testing.T) {
	for name, tc := range badDocuments(t) {
		t.Run(name, func(t *testing.T) {
			_, err := loadText("kind: Secret\n---\n" + tc.text)
			require.ErrorAs(t, err, new(*ManifestError))
			assert.ErrorContains(t, err, "in.yaml, document 2 (line 3): ")
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

func TestASetThatContradictsItselfIsRefused(t *testing.T) {
	clean := cleanManifest(t)
	_, err := Load(fstest.MapFS{"a.yaml": {Data: []byte(clean)}, "b.yaml": {Data: []byte(strings.Replace(clean, "100", "99", 1))}})
	assert.ErrorContains(t, err, "b.yaml, document 1 (line 1): widgets.example.com is also in a.yaml")
	assert.ErrorContains(t, err, "size.maximum")

	_, err = loadText(clean + "---\n" + strings.ReplaceAll(clean, "widgets", "gadgets"))
	assert.ErrorIs(t, err, ErrNameConflict)
}

func TestAFlawInADocumentOfAnotherKindDoesNotStopTheCRDs(t *testing.T) {
	clean := cleanManifest(t)
	for name, flawed := range map[string]string{
		"duplicate key":      "apiVersion: v1\nkind: ConfigMap\ndata: {a: x, a: z}\n",
		"duplicate JSON key": `{"kind": "ConfigMap", "data": {"a": "x", "a": "z"}}` + "\n",
		"bad syntax":         "kind: 'ConfigMap'\ndata:\n\ta: [\n",
		"infinity":           "kind: ConfigMap\ndata: {a: .inf}\n",
		"holds a CRD's text": "kind: ConfigMap\nkind: ConfigMap\ndata: |\n  kind: CustomResourceDefinition\n",
	} {
		set, err := loadText(flawed + "---\n" + clean)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"widgets.example.com"}, set.Names(), name)
		assert.Equal(t, []string{"in.yaml, document 1 (line 1): kind ConfigMap"}, set.Skipped(), name)
	}
	for _, hidesACRD := range []string{"kind: ConfigMap\n" + clean, clean + "kind: ConfigMap\n", "kind: List\nitems: [{a: 1, a: 2}]"} {
		_, err := loadText(clean + "---\n" + hidesACRD)
		assert.ErrorContains(t, err, "duplicate key")
	}
}

func TestAListOfOtherThingsIsReportedOnce(t *testing.T) {
	set, err := loadText(strings.Repeat("- a\n", 1000) + "---\n" + cleanManifest(t))
	require.NoError(t, err)
	assert.Len(t, set.Skipped(), 1)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestInputWithoutACRDIsRefused(t *testing.T) {
	for want, r := range map[string]io.Reader{
		"no CustomResourceDefinition found":     strings.NewReader("---\n# Nothing.\n"),
		"kind Secret); point at":                strings.NewReader("kind: Secret"),
		"line 2 is not UTF-8":                   strings.NewReader("a: b\nc: f\xfcr"),
		"text follows a --- in or after line 3": strings.NewReader("a: b\n---\nc: d\n--- {e: f}"),
		"larger than 64 MiB":                    endless{},
	} {
		_, err := LoadReader("in.yaml", r)
		require.ErrorAs(t, err, new(*ManifestError))
		assert.ErrorContains(t, err, want)
	}
}

// FuzzLoad holds that any input gives either an error with its place, or CRDs
// that can be sent and that load again as themselves.
func FuzzLoad(f *testing.F) {
	for _, text := range savedForms(f) {
		f.Add(text)
	}
	for _, bad := range badDocuments(f) {
		if len(bad.text) < 1<<10 {
			f.Add(bad.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := loadText(text)
		if err != nil {
			require.ErrorAs(t, err, new(*ManifestError))
			return
		}
		sent := bodies(t, set)
		again, err := loadText(sent)
		require.NoError(t, err)
		assert.JSONEq(t, sent, bodies(t, again))
	})
}
