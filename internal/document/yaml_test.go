package document

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// Once sigs.k8s.io/yaml gets these right, it can replace parseYAML.
func TestYAMLThatKubectlsLibraryMisreadsIsReadOrRefused(t *testing.T) {
	const refused = "an error"
	outcome := func(text []byte, err error) string {
		if err != nil {
			return refused
		}
		return string(text)
	}
	for _, tc := range []struct{ text, want, lax, strict string }{
		{"  a: 1\nb: 2", refused, `{"a":1}`, `{"a":1}`},
		{"a: 1\n...\nb: 2", refused, `{"a":1}`, `{"a":1}`},
		{"{x: 1, y: 2}", `{"x":1,"y":2}`, `{"true":2,"x":1}`, `{"true":2,"x":1}`},
		{"{a: 1, a: 2}", refused, `{"a":2}`, refused},
		{"{<<: {a: 1}, a: 2}", `{"a":2}`, `{"a":2}`, refused},
		{"{a: 2, <<: {a: 1}}", `{"a":2}`, `{"a":1}`, refused},
	} {
		got := refused
		if value, err := parseYAML([]byte(tc.text), new(atomic.Int64)); err == nil {
			got = outcome(json.Marshal(value))
		}
		assert.Equal(t, tc.want, got, tc.text)
		assert.Equal(t, tc.lax, outcome(yaml.YAMLToJSON([]byte(tc.text))), tc.text)
		assert.Equal(t, tc.strict, outcome(yaml.YAMLToJSONStrict([]byte(tc.text))), tc.text)
	}
}

func TestAliasesCannotGrowASmallDocumentPastTheLimit(t *testing.T) {
	text := []byte("a: &a " + strings.Repeat("x", 1<<15) + "\nb: [" + strings.Repeat("*a,", 1<<9) + "]")
	_, err := parseYAML(text, new(atomic.Int64))
	require.ErrorIs(t, err, errAliases)

	expanded, err := yaml.YAMLToJSONStrict(text)
	require.NoError(t, err)
	assert.Greater(t, len(expanded), maxDocument)
}
