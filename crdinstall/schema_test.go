package crdinstall

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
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

func fromYAML(t *testing.T, text string) object {
	var o object
	require.NoError(t, yaml.Unmarshal([]byte(text), &o))
	return o
}

func lossesOf(value any, from, to shape) []loss {
	var found []loss
	losses("", value, from, to, func(l loss) { found = append(found, l) })
	return found
}

func TestLossesNamesWhatASchemaChangeDoesToAValue(t *testing.T) {
	const (
		open   = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
		closed = "{type: object, properties: {a: {type: string}}}"
		either = "{x-kubernetes-int-or-string: true}"
	)
	for name, tc := range map[string]struct {
		from, to, value string
		narrows         bool
		want            []loss
	}{
		"integer to number":        {"{type: integer}", "{type: number}", "1", false, nil},
		"number to integer, whole": {"{type: number}", "{type: integer}", "2.0", true, nil},
		"number to integer":        {"{type: number}", "{type: integer}", "2.5", true, []loss{{"f", true}}},
		"string to either":         {"{type: string}", either, "x", false, nil},
		"either to integer":        {either, "{type: integer}", "x", true, []loss{{"f", true}}},
		"object to list":           {closed, "{type: array, items: " + closed + "}", "{}", true, []loss{{"f", true}}},
		"null is pruned":           {"{type: string, nullable: true}", "{type: string}", "null", true, []loss{{"f", false}}},
		"stricter validation":      {"{type: string}", "{type: string, maxLength: 1}", "long", false, nil},
		"opened":                   {closed, open, "{a: x}", false, nil},
		"closed":                   {open, closed, "{a: x, b: 1}", true, []loss{{"f.b", false}}},
		"declared with a type":     {open, "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}", "{a: 1}", true, []loss{{"f.a", true}}},
		"struct to map":            {closed, "{type: object, additionalProperties: {type: string}}", "{a: x}", false, nil},
		"map to struct":            {"{type: object, additionalProperties: {type: string}}", closed, "{b: x}", true, []loss{{"f.b", false}}},
		"in a list":                {"{type: array, items: " + closed + "}", "{type: array, items: {type: object}}", "[{}, {a: x}]", true, []loss{{"f[*].a", false}}},
		"no longer embedded":       {"{type: object, x-kubernetes-embedded-resource: true}", closed, "{kind: A}", true, []loss{{"f.kind", false}}},
		"inside a default":         {"{type: object, default: {a: x}, properties: {a: {type: string}}}", "{type: object}", "{a: x}", true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := shapeOf(fromYAML(t, "properties: {f: "+tc.from+"}")), shapeOf(fromYAML(t, "properties: {f: "+tc.to+"}"))
			assert.Equal(t, tc.narrows, narrows(from, to))
			assert.Equal(t, tc.want, lossesOf(fromYAML(t, "f: "+tc.value), from, to))
		})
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
	return object{"a": randomValue(r, depth-1), []string{"b", "c", "kind"}[r.IntN(3)]: randomValue(r, depth-1)}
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
		from, to := shapeOf(before), shapeOf(after)
		from.resource, to.resource = true, true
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
