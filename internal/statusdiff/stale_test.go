package statusdiff_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// entry is an item of a list without keys. Only the test knows that two entries
// with one id are versions of one item.
type entry struct{ id, version int }

// editEntries adds, edits and removes. The versions are few, so two writers often agree.
func editEntries(r *rand.Rand, entries []entry) []entry {
	entries = slices.Clone(entries)
	for range r.IntN(4) {
		e := entry{r.IntN(4), r.IntN(3)}
		switch i := indexOf(entries, e.id); {
		case i < 0:
			entries = slices.Insert(entries, r.IntN(len(entries)+1), e)
		case r.IntN(3) == 0:
			entries = slices.Delete(entries, i, i+1)
		default:
			entries[i] = e
		}
	}
	return entries
}

func indexOf(entries []entry, id int) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.id == id })
}

func TestAStaleListWithoutKeysIsMergedOrAConflict(t *testing.T) {
	for kind, format := range map[string][]string{
		"strings": {`"%d.%d"`},
		"numbers": {`1%d%d`},
		"objects": {`{"id":%d,"in":{"version":%d}}`},
		"lists":   {`[%d,%d]`},
		"mixed":   {`"%d.%d"`, `{"id":%d,"version":%d}`},
		"nulls":   {`[null,%d,%d]`},
	} {
		for place, wrap := range map[string]string{"top": `{"list":%s}`, "in a keyed item": `{"keyed":[{"name":"a","list":%s}]}`} {
			t.Run(kind+" "+place, func(t *testing.T) {
				items := func(entries []entry) []any {
					out := []any{}
					for _, e := range entries {
						out = append(out, recode[any](t, json.RawMessage(fmt.Sprintf(format[e.id%len(format)], e.id, e.version))))
					}
					return out
				}
				testStaleLists(t, items, func(entries []entry) tree {
					doc := state{}.document(t)
					doc["status"] = recode[tree](t, json.RawMessage(fmt.Sprintf(wrap, recode[json.RawMessage](t, items(entries)))))
					return doc
				})
			})
		}
	}
}

func testStaleLists(t *testing.T, items func([]entry) []any, document func([]entry) tree) {
	listIn := func(status tree) []any {
		if keyed, ok := status["keyed"].([]any); ok {
			status = keyed[0].(tree)
		}
		list, _ := recode[tree](t, status)["list"].([]any)
		return list
	}
	conflicts := 0
	const seeds = 250
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 2))
		before := editEntries(r, editEntries(r, nil))
		after, stored := editEntries(r, before), editEntries(r, before)
		why := fmt.Sprintf("seed %d: before %v, after %v, stored %v", seed, before, after, stored)
		want := slices.DeleteFunc(slices.Clone(stored), func(e entry) bool { return slices.Contains(before, e) && !slices.Contains(after, e) })
		editedByBoth := false
		for _, e := range after {
			if !slices.Contains(before, e) && !slices.Contains(want, e) {
				editedByBoth = editedByBoth || indexOf(before, e.id) >= 0 && indexOf(want, e.id) >= 0
				want = append(want, e)
			}
		}

		change, err := statusdiff.Between(&unstructured.Unstructured{Object: document(before)}, &unstructured.Unstructured{Object: document(after)})
		require.NoError(t, err)
		if got, ok := apply(t, change, change.Assumed(), document(stored)); ok {
			require.False(t, editedByBoth, "an item is stored twice: %s", why)
			require.ElementsMatch(t, items(want), listIn(got), "from the stale copy: %s", why)
		}
		live, err := change.Stored(&unstructured.Unstructured{Object: document(stored)})
		require.NoError(t, err)
		got, ok := apply(t, change, live, document(stored))
		require.True(t, ok, why)
		if len(change.Conflicts(live)) > 0 {
			conflicts++
			require.Equal(t, items(stored), listIn(got), "a conflict leaves the list alone: %s", why)
			require.True(t, slices.ContainsFunc(before, func(e entry) bool { return !slices.Contains(after, e) && !slices.Contains(stored, e) }),
				"changes to different items are no conflict: %s", why)
			continue
		}
		require.False(t, editedByBoth, "an item is stored twice: %s", why)
		require.ElementsMatch(t, items(want), listIn(got), why)
		require.Empty(t, change.Conflicts(got), "a save whose reply was lost does not conflict with itself: %s", why)
		require.Empty(t, change.Patch(got), why)
	}
	require.Positive(t, conflicts)
}
