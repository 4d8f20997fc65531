package write

import (
	"maps"
	"reflect"
	"slices"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// rewritten names the values that a patch from stored to sent changed, and that differ in
// the server's reply. A field that only the reply has may be a default, and does not count.
func rewritten(name string, stored, sent, reply any) (names []string) {
	if reflect.DeepEqual(stored, sent) || reflect.DeepEqual(sent, reply) {
		return nil
	}
	switch sent := sent.(type) {
	case statusdiff.Tree:
		was, _ := stored.(statusdiff.Tree)
		got, _ := reply.(statusdiff.Tree)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(sent)), maps.Keys(was))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			names = append(names, rewritten(name+"."+key, was[key], sent[key], got[key])...)
		}
		return names
	case []any:
		was, _ := stored.([]any)
		got, _ := reply.([]any)
		for i, item := range sent {
			keeps := func(other any) bool { return len(rewritten("", nil, item, other)) == 0 }
			// Another writer may have moved the item, or edited one that we did not.
			if (i >= len(got) || !keeps(got[i])) && !slices.ContainsFunc(got, keeps) && !slices.ContainsFunc(was, keeps) {
				return []string{name}
			}
		}
		return nil
	}
	if isUnset(sent) && (isUnset(stored) || isUnset(reply)) {
		return nil
	}
	return []string{name}
}

func isUnset(v any) bool { return v == nil || reflect.ValueOf(v).IsZero() }
