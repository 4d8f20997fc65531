package schemadiff

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type object = map[string]any

// loss is a Loss without its value.
type loss struct {
	path    string
	retyped bool
}

func narrows(from, to *Schema) bool { return Change{From: from, To: to}.Narrows() }

func schemaOf(o object) *Schema { return &Schema{root: convert(o)} }

func fromYAML(t *testing.T, text string) object {
	var o object
	require.NoError(t, yaml.Unmarshal([]byte(text), &o))
	return o
}

func lossesOf(value any, from, to *Schema) []loss {
	return plain(Change{From: from, To: to}.Losses(value))
}

func plain(losses []Loss) []loss {
	var found []loss
	for _, l := range losses {
		found = append(found, loss{l.Path, l.Retyped})
	}
	return found
}

func TestLossesNamesWhatASchemaChangeDoesToAValue(t *testing.T) {
	const (
		open     = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
		closed   = "{type: object, properties: {a: {type: string}}}"
		embedded = "{type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-embedded-resource: true}"
		either   = "{x-kubernetes-int-or-string: true}"
	)
	for name, tc := range map[string]struct {
		from, to, value string
		narrows         bool
		want            []loss
	}{
		"integer to number":         {"{type: integer}", "{type: number}", "1", false, nil},
		"number to integer, whole":  {"{type: number}", "{type: integer}", "2.0", true, nil},
		"number to integer":         {"{type: number}", "{type: integer}", "2.5", true, []loss{{"f", true}}},
		"string to either":          {"{type: string}", either, "x", false, nil},
		"either to integer":         {either, "{type: integer}", "x", true, []loss{{"f", true}}},
		"object to list":            {closed, "{type: array, items: " + closed + "}", "{}", true, []loss{{"f", true}}},
		"null is pruned":            {"{type: string, nullable: true}", "{type: string}", "null", true, []loss{{"f", false}}},
		"stricter validation":       {"{type: string}", "{type: string, maxLength: 1}", "long", false, nil},
		"opened":                    {closed, open, "{a: x}", false, nil},
		"closed":                    {open, closed, "{a: x, b: 1}", true, []loss{{"f.b", false}}},
		"declared with a type":      {open, "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}", "{a: 1}", true, []loss{{"f.a", true}}},
		"struct to map":             {closed, "{type: object, additionalProperties: {type: string}}", "{a: x}", false, nil},
		"map to struct":             {"{type: object, additionalProperties: {type: string}}", closed, "{b: x}", true, []loss{{"f.b", false}}},
		"in a list":                 {"{type: array, items: " + closed + "}", "{type: array, items: {type: object}}", "[{}, {a: x}]", true, []loss{{"f[*].a", false}}},
		"no longer embedded":        {"{type: object, x-kubernetes-embedded-resource: true}", closed, "{kind: A}", true, []loss{{"f.kind", false}}},
		"inside a default":          {"{type: object, default: {a: x}, properties: {a: {type: string}}}", "{type: object}", "{a: x}", true, nil},
		"a retyped default":         {`{type: string, default: "80"}`, "{type: integer, default: 80}", `"80"`, true, []loss{{"f", true}}},
		"a map entry's default":     {"{type: object, additionalProperties: {type: string, default: x}}", closed, "{b: x}", true, []loss{{"f.b", false}}},
		"an entry of a default":     {"{type: object, default: {b: x}, additionalProperties: {type: string}}", closed, "{b: x}", true, []loss{{"f.b", false}}},
		"null gets a default":       {"{type: string, nullable: true}", "{type: string, default: x}", "null", true, []loss{{"f", false}}},
		"embedded":                  {open, embedded, "{kind: A, metadata: {name: a, note: x}}", true, []loss{{"f.metadata.note", false}}},
		"embedded, with no loss":    {open, embedded, "{kind: A, metadata: {name: a, creationTimestamp: null}}", true, nil},
		"embedded, malformed":       {open, embedded, "{metadata: {labels: {a: 1}}}", true, []loss{{"f.metadata.labels", false}}},
		"embedded, with a bad kind": {open, embedded, "{kind: 1}", true, []loss{{"f.kind", false}}},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := schemaOf(fromYAML(t, "properties: {f: "+tc.from+"}")), schemaOf(fromYAML(t, "properties: {f: "+tc.to+"}"))
			assert.Equal(t, tc.narrows, narrows(from, to))
			assert.Equal(t, tc.want, lossesOf(fromYAML(t, "f: "+tc.value), from, to))
		})
	}
}

func TestAServedVersionLosesOnlyWhatItShowedBefore(t *testing.T) {
	const a, b, defaulted = "a: {type: string}", "b: {type: string}", "a: {type: string, default: x}"
	for name, tc := range map[string]struct {
		from, before, to, storage string
		narrows                   bool
		want                      []loss
	}{
		"dropped":                         {a, a, "", a, true, []loss{{"a", false}}},
		"never had it":                    {a, "", b, a, false, nil},
		"shown with the wrong type":       {a, "", "a: {type: integer}", a, true, []loss{{"a", true}}},
		"the default comes back":          {defaulted, a, "", defaulted, true, nil},
		"another default takes its place": {defaulted, a, "", "a: {type: string, default: z}", true, []loss{{"a", false}}},
	} {
		of := func(properties string) *Schema { return schemaOf(fromYAML(t, "properties: {"+properties+"}")) }
		change := Change{From: of(tc.from), Before: of(tc.before), To: of(tc.to), Storage: of(tc.storage)}
		assert.Equal(t, tc.narrows, change.Narrows(), name)
		assert.Equal(t, tc.want, plain(change.Losses(object{"a": "x"})), name)
	}
}

// If each level were visited even twice, this would not end.
func TestDeeplyNestedMapsAreComparedOnce(t *testing.T) {
	nested := func(leaf string) *Schema {
		return schemaOf(fromYAML(t, strings.Repeat("{type: object, additionalProperties: ", 200)+leaf+strings.Repeat("}", 200)))
	}
	assert.False(t, narrows(nested("{type: integer}"), nested("{type: number}")))
	assert.True(t, narrows(nested("{type: number}"), nested("{type: integer}")))
}

func TestAValueCountsAsMovedOnlyIfItTurnsUpOnceMore(t *testing.T) {
	original := fromYAML(t, "{size: 3, count: 3}")
	for converted, moved := range map[string]bool{
		"{length: 3, count: 3}": true, "{count: 3}": false,
		`{count: 3, metadata: {annotations: {v1: '{"size":3}'}}}`: true,
	} {
		left := NotMoved([]Loss{{Path: "size", Value: original["size"]}}, original, fromYAML(t, converted))
		assert.Equal(t, moved, len(left) == 0, converted)
	}
}

// randomSchema declares no types, so that pruning is the only way to lose data.
func randomSchema(r *rand.Rand, depth int) object {
	s := object{"x-kubernetes-embedded-resource": r.IntN(6) == 0}
	if r.IntN(4) == 0 {
		s["x-kubernetes-preserve-unknown-fields"] = true
	}
	if depth == 0 {
		return s
	}
	switch r.IntN(6) {
	case 0:
		s["additionalProperties"] = true
	case 1:
		s["additionalProperties"] = randomSchema(r, depth-1)
	case 2:
		s["items"] = randomSchema(r, depth-1)
	default:
		s["properties"] = object{"a": randomSchema(r, depth-1), string(rune('b' + r.IntN(2))): randomSchema(r, depth-1)}
	}
	return s
}

func randomValue(r *rand.Rand, depth int) any {
	switch {
	case depth == 0 || r.IntN(6) == 0:
		return "x"
	case r.IntN(4) == 0:
		return []any{randomValue(r, depth-1)}
	}
	if r.IntN(3) == 0 {
		return object{"a": randomValue(r, depth-1), "kind": "x"} // coercion drops any other kind
	}
	return object{"a": randomValue(r, depth-1), []string{"b", "c"}[r.IntN(2)]: randomValue(r, depth-1)}
}

// serverPrune prunes value with the API server's own code.
func serverPrune(t *testing.T, value any, schema object) []string {
	var external apiextensionsv1.JSONSchemaProps
	var internal apiextensions.JSONSchemaProps
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(schema, &external))
	require.NoError(t, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &internal, nil))
	s, err := structural.NewStructural(&internal)
	require.NoError(t, err)
	return pruning.PruneWithOptions(value, s, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

func TestLossesAgreesWithTheServersPruningAndNarrowsMissesNone(t *testing.T) {
	r, index, lossy := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`\[\d+\]`), 0
	for range 3000 {
		before, after, value := randomSchema(r, 3), randomSchema(r, 3), randomValue(r, 5)
		from, to := schemaOf(before), schemaOf(after)
		serverPrune(t, value, before)

		got, want := map[string]bool{}, map[string]bool{}
		for _, l := range lossesOf(value, from, to) {
			got[l.path] = true
		}
		for _, path := range serverPrune(t, value, after) {
			want[index.ReplaceAllString(path, "[*]")] = true
		}
		require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)), "from %v to %v", before, after)
		require.False(t, narrows(from, from))
		if len(want) > 0 {
			lossy++
			require.True(t, narrows(from, to), "from %v to %v", before, after)
		}
	}
	assert.Greater(t, lossy, 500)
}
