package generated_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/children/internal/generated"
)

func values(pairs ...string) generated.Values {
	v := generated.Values{}
	for i := 0; i < len(pairs); i += 2 {
		v[pairs[i]] = []byte(pairs[i+1])
	}
	return v
}

func TestOnlyWhatIsMissingDerivedOrRequestedChanges(t *testing.T) {
	url := func(v generated.Values) generated.Values { return values("url", string(v["pin"])+"@db") }
	stored := generated.Secret{Values: values("pin", "1", "url", "1@db", "theirs", "x"), Derived: []string{"url"}, Rotated: map[string]string{"pin": "may"}}
	for name, c := range map[string]struct {
		recipe  generated.Recipe
		changes generated.Values
		rotates bool
	}{
		"at rest":                   {generated.Recipe{Fresh: values("pin", "2"), Derive: url, Rotate: map[string]string{"pin": "may"}}, values(), false},
		"a request is withdrawn":    {generated.Recipe{Fresh: values("pin", "2"), Derive: url}, values(), false},
		"a new request":             {generated.Recipe{Fresh: values("pin", "2"), Derive: url, Rotate: map[string]string{"pin": "june"}}, values("pin", "2", "url", "2@db"), true},
		"a new key, with request":   {generated.Recipe{Fresh: values("key", "2"), Derive: url, Rotate: map[string]string{"key": "june"}}, values("key", "2"), false},
		"a new key that is empty":   {generated.Recipe{Fresh: generated.Values{"key": nil}, Derive: url}, values("key", ""), false},
		"no longer derived":         {generated.Recipe{Fresh: values("pin", "2")}, generated.Values{"url": nil}, false},
		"derived, now generated":    {generated.Recipe{Fresh: values("url", "2")}, values(), false},
		"a function that scribbles": {generated.Recipe{Derive: func(v generated.Values) generated.Values { defer clear(v["pin"]); return url(v) }}, values(), false},
	} {
		next, rotates, err := c.recipe.Next(stored)
		require.NoError(t, err, name)
		assert.Equal(t, c.changes, generated.Changes(stored.Values, next.Values), name)
		assert.Equal(t, c.rotates, rotates, name)
		again, _, err := c.recipe.Next(next)
		require.NoError(t, err, name)
		assert.Empty(t, generated.Changes(next.Values, again.Values), name)
	}
}
