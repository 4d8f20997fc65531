package statusdiff_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

type tree = statusdiff.Tree

// thing knows every field that the generator makes, but "foreign".
type thing struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		leaves     `json:",inline"`
		Nested     leaves            `json:"nested"`
		Map        map[string]string `json:"map,omitempty"`
		Conditions []condition       `json:"conditions,omitempty"`
	} `json:"status"`
}

type leaves struct {
	Text string   `json:"text,omitempty"`
	List []string `json:"list,omitempty"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func (*thing) DeepCopyObject() runtime.Object { panic("not used") }

// A model is a status as a flat set of values, which makes the right result of
// a merge plain. A condition is one value: status, reason and message.
type model map[string]string

func paths() []string {
	return strings.Fields("text list foreign nested.text nested.list nested.foreign map.a/b map.~c conditions.A conditions.B conditions.C")
}

func (m model) mutate(r *rand.Rand, foreign bool) model {
	out := maps.Clone(m)
	for range r.IntN(5) {
		path := paths()[r.IntN(len(paths()))]
		pick := func(s ...string) string { return s[r.IntN(len(s))] }
		switch {
		case strings.HasSuffix(path, "foreign") && !foreign:
		case r.IntN(3) == 0:
			delete(out, path)
		case strings.HasPrefix(path, "conditions"):
			out[path] = pick("True", "False") + "|" + pick("", "R", "S") + "|" + pick("", "<m>")
		case strings.HasSuffix(path, "list"): // lists of several values have a test of their own
			out[path] = "<z>"
		default:
			out[path] = pick("x", "y", "<z>")
		}
	}
	return out
}

// document renders m with its conditions in any order, and with or without
// empty containers.
func (m model) document(r *rand.Rand) tree {
	status := tree{}
	for _, name := range []string{"nested", "map"} {
		if r.IntN(4) == 0 {
			status[name] = tree{}
		}
	}
	conditions := []any{}
	for _, path := range slices.Sorted(maps.Keys(m)) {
		parent, key, nested := strings.Cut(path, ".")
		into := status
		if !nested {
			key = parent
		} else if parent == "conditions" {
			c := tree{"type": key}
			for i, part := range strings.Split(m[path], "|") {
				if part != "" {
					c[[]string{"status", "reason", "message"}[i]] = part
				}
			}
			conditions = slices.Insert(conditions, r.IntN(len(conditions)+1), any(c))
			continue
		} else if into, _ = status[parent].(tree); into == nil {
			into = tree{}
			status[parent] = into
		}
		if into[key] = m[path]; key == "list" {
			into[key] = []any{m[path]}
		}
	}
	if len(conditions) > 0 || r.IntN(4) == 0 {
		status["conditions"] = conditions
	}
	if len(status) == 0 && r.IntN(2) == 0 {
		return tree{"kind": "Thing"}
	}
	return tree{"kind": "Thing", "status": status}
}

func flatten(t *testing.T, m model, prefix string, status tree) model {
	for key, value := range status {
		switch value := value.(type) {
		case tree:
			flatten(t, m, key+".", value)
		case string:
			m[prefix+key] = value
		case []any:
			for _, item := range value {
				if c, ok := item.(tree); ok {
					text := func(key string) string { s, _ := c[key].(string); return s }
					require.NotContains(t, m, "conditions."+text("type"), "a condition is stored twice")
					m["conditions."+text("type")] = text("status") + "|" + text("reason") + "|" + text("message")
				} else {
					m[prefix+key] = item.(string)
				}
			}
		}
	}
	return m
}

func object(t *testing.T, doc tree, typed bool) client.Object {
	if !typed {
		return &unstructured.Unstructured{Object: doc}
	}
	data, err := json.Marshal(doc)
	require.NoError(t, err)
	obj := &thing{}
	require.NoError(t, json.Unmarshal(data, obj))
	return obj
}

// apply patches doc with the library that the API server uses.
func apply(t *testing.T, change *statusdiff.Change, believed, doc tree) (tree, bool) {
	body, err := json.Marshal(change.Patch(believed))
	require.NoError(t, err)
	patch, err := jsonpatch.DecodePatch(body)
	require.NoError(t, err)
	data, err := json.Marshal(doc)
	require.NoError(t, err)
	if data, err = patch.Apply(data); err != nil {
		return nil, false
	}
	var out tree
	require.NoError(t, utiljson.Unmarshal(data, &out))
	status, _ := out["status"].(tree)
	return status, true
}

func TestThePatchGivesTheCallersChangesAndKeepsTheRest(t *testing.T) {
	firstTries := 0
	const seeds = 10000
	for seed := range uint64(seeds) {
		r, typed := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
		before := model{}.mutate(r, true).mutate(r, true)
		after, stored := before.mutate(r, !typed), before.mutate(r, true)
		want := maps.Clone(stored)
		for _, path := range paths() {
			if before[path] != after[path] {
				if want[path] = after[path]; after[path] == "" {
					delete(want, path)
				}
			}
		}
		beforeDoc, afterDoc, doc := before.document(r), after.document(r), stored.document(r)
		why := fmt.Sprintf("seed %d\nbefore %v\nafter  %v\nstored %v", seed, beforeDoc, afterDoc, doc)
		change, err := statusdiff.Between(object(t, beforeDoc, typed), object(t, afterDoc, typed))
		require.NoError(t, err)

		live, _ := doc["status"].(tree)
		got, ok := apply(t, change, live, doc)
		require.True(t, ok, "a patch must apply to the status that it was made for: %s", why)
		require.Equal(t, want, flatten(t, model{}, "", got), why)

		if got, ok = apply(t, change, change.Assumed(), doc); ok {
			firstTries++
			require.Equal(t, want, flatten(t, model{}, "", got), "made from the stale copy: %s", why)
		}
	}
	require.Greater(t, firstTries, seeds/4, "too few stale patches applied for the test to mean much")
}
