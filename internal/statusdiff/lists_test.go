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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// shared is an object whose status two writers edit.
type shared struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            sharedStatus[item] `json:"status"`
}

type sharedStatus[I any] struct {
	Keyed      []I                        `json:"keyed,omitempty"`
	Plain      []I                        `json:"plain,omitempty"`
	Free       map[string]json.RawMessage `json:"free,omitempty"`
	Conditions []condition                `json:"conditions,omitempty"`
}

type item struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// storedItem has a field that the caller's Go type lacks.
type storedItem struct {
	item    `json:",inline"`
	Foreign string `json:"foreign,omitempty"`
}

func (*shared) DeepCopyObject() runtime.Object { panic("not used") }

type state sharedStatus[storedItem]

// edit makes a few changes as one writer, whose name makes its values its own.
func (s state) edit(r *rand.Rand, writer string) state {
	s = state{slices.Clone(s.Keyed), slices.Clone(s.Plain), maps.Collect(maps.All(s.Free)), slices.Clone(s.Conditions)}
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	for n := range r.IntN(6) {
		own := fmt.Sprintf(`"%s%d"`, writer, n)
		value := json.RawMessage(pick(own, `[null,`+own+`]`, `{"a":null,"b":`+own+`}`))
		switch r.IntN(4) {
		case 0:
			if value[0] == '[' { // lists inside a keyed item have a test of their own
				value = json.RawMessage(own)
			}
			s.Keyed = editItems(r, s.Keyed, pick("a", "b", "c", "d"), value, writer)
		case 1:
			s.Plain = editItems(r, s.Plain, pick("a", "b", "c", "d"), value, writer)
		case 2:
			key := pick("x", "y")
			if s.Free[key] = json.RawMessage(pick("null", "null", own)); r.IntN(3) == 0 {
				delete(s.Free, key)
			}
		case 3:
			c := condition{Type: pick("A", "B"), Status: pick("True", "False"), Reason: fmt.Sprint(writer, n)}
			if i := slices.IndexFunc(s.Conditions, func(o condition) bool { return o.Type == c.Type }); i >= 0 && (writer == "caller" || r.IntN(2) == 0) {
				s.Conditions[i] = c // as meta.SetStatusCondition does, which overlooks a second one
			} else {
				s.Conditions = append(s.Conditions, c)
			}
		}
	}
	return s
}

func editItems(r *rand.Rand, items []storedItem, name string, value json.RawMessage, writer string) []storedItem {
	i := slices.IndexFunc(items, func(it storedItem) bool { return it.Name == name })
	switch {
	case i < 0:
		added := storedItem{item: item{name, value}}
		if writer != "caller" && r.IntN(2) == 0 {
			added.Foreign = "f"
		}
		return slices.Insert(items, r.IntN(len(items)+1), added)
	case r.IntN(3) == 0:
		return slices.Delete(items, i, i+1)
	case r.IntN(3) == 0:
		items[0], items[i] = items[i], items[0]
	default:
		items[i].Value = value
	}
	return items
}

func recode[T any](t *testing.T, from any) (to T) {
	data, err := json.Marshal(from)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &to))
	return to
}

func (s state) document(t *testing.T) tree {
	return tree{"kind": "Thing", "status": recode[tree](t, s), "metadata": tree{"managedFields": []any{tree{
		"subresource": "status", "fieldsV1": tree{"f:status": tree{"f:keyed": tree{`k:{"name":"a"}`: tree{}}}},
	}}}}
}

func (s state) object(t *testing.T, typed bool) client.Object {
	if typed {
		return recode[*shared](t, s.document(t))
	}
	return &unstructured.Unstructured{Object: s.document(t)}
}

// model has a keyed item by its name, any other by its value, and the
// conditions of one type as one value.
func (s state) model(t *testing.T) model {
	m := model{}
	for _, it := range s.Keyed {
		require.NotContains(t, m, "keyed."+it.Name, "a key is stored twice")
		m["keyed."+it.Name] = string(it.Value)
	}
	for _, it := range s.Plain {
		m["plain."+it.Name+string(it.Value)] += "once"
	}
	for key, value := range s.Free {
		m["free."+key] = string(value)
	}
	for _, c := range s.Conditions {
		m["conditions."+c.Type] += c.Status + c.Reason + ";"
	}
	return m
}

func TestTwoWritersKeepEachOthersItemsNullsAndConditions(t *testing.T) {
	firstTries, duplicates := 0, 0
	const seeds = 3000
	for seed := range uint64(seeds) {
		r, typed := rand.New(rand.NewPCG(seed, 1)), seed%2 == 0
		before := state{}.edit(r, "first").edit(r, "second")
		after, stored := before.edit(r, "caller"), before.edit(r, "other")
		why := fmt.Sprintf("seed %d\nbefore %v\nafter  %v\nstored %v", seed, recode[tree](t, before), recode[tree](t, after), recode[tree](t, stored))

		want, was, is := stored.model(t), before.model(t), after.model(t)
		for _, m := range []model{was, is} {
			for path := range m {
				if was[path] != is[path] {
					want[path] = is[path]
				}
			}
		}
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		for _, c := range slices.Backward(after.Conditions) {
			if path := "conditions." + c.Type; was[path] != is[path] {
				want[path] = c.Status + c.Reason + ";"
			}
		}
		change, err := statusdiff.Between(before.object(t, typed), after.object(t, typed))
		require.NoError(t, err)
		live, err := change.Stored(stored.object(t, false))
		require.NoError(t, err)
		if conflicts := change.Conflicts(live); len(conflicts) > 0 {
			require.Equal(t, []string{"status.plain"}, conflicts, why)
			maps.DeleteFunc(want, func(path, _ string) bool { return strings.HasPrefix(path, "plain.") })
			maps.Copy(want, state{Plain: stored.Plain}.model(t))
		}
		check := func(status tree, how string) {
			got := recode[state](t, status)
			gotModel := got.model(t)
			// Where both edited inside one item's value, the two edits are merged.
			for path, value := range gotModel {
				if was[path] != is[path] && value[0] == '{' && want[path] != "" {
					require.Equal(t, recode[tree](t, json.RawMessage(want[path]))["b"], recode[tree](t, json.RawMessage(value))["b"], "%s: %s", how, why)
					gotModel[path] = want[path]
				}
			}
			require.Equal(t, want, gotModel, "%s: %s", how, why)
			for _, it := range slices.Concat(stored.Keyed, stored.Plain) {
				same := func(o storedItem) bool { return o.Name == it.Name && string(o.Value) == string(it.Value) }
				if all := slices.Concat(got.Keyed, got.Plain); it.Foreign != "" && slices.ContainsFunc(all, same) {
					require.Contains(t, all, it, "a field that the Go type lacks is lost, %s: %s", how, why)
				}
			}
		}

		got, ok := apply(t, change, live, stored.document(t))
		require.True(t, ok, "a patch must apply to the status that it was made for: %s", why)
		check(got, "from the live status")

		again, err := statusdiff.Of(&unstructured.Unstructured{Object: tree{"status": got}})
		require.NoError(t, err)
		require.Empty(t, change.Patch(again), "a save whose reply was lost is not made twice: %s", why)

		if got, ok = apply(t, change, change.Assumed(), stored.document(t)); ok {
			if statusdiff.Duplicates(got) > statusdiff.Duplicates(change.Merge(change.Assumed())) { // as Save does
				duplicates++
				saved, err := statusdiff.Of(&unstructured.Unstructured{Object: tree{"status": got}})
				require.NoError(t, err)
				got, _ = apply(t, change, saved, tree{"status": got})
			}
			firstTries++
			check(got, "from the stale copy")
		}

		if !typed {
			got, ok = apply(t, change, change.Assumed(), before.document(t))
			require.True(t, ok, "without a race a save is one request: %s", why)
			require.Equal(t, slices.Concat(after.Keyed, after.Plain), slices.Concat(recode[state](t, got).Keyed, recode[state](t, got).Plain), "the caller's order: %s", why)
		}
	}
	require.Greater(t, firstTries, seeds/4, "too few stale patches applied for the test to mean much")
	require.Positive(t, duplicates)
}
