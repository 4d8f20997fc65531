package statusdiff

import (
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Merge returns stored with the change made to it, and nil for a status that
// stays absent. Objects merge by field, and lists by item. Where both sides
// changed a value the caller wins, except in [Change.Conflicts]. No argument is modified.
func (c *Change) Merge(stored Tree) Tree {
	c.conflicts = nil
	return c.mergeTrees(nil, c.before, c.after, stored)
}

// Conflicts names the lists that Merge leaves as stored, because it cannot tell
// whether the caller and another write have edited the same item.
func (c *Change) Conflicts(stored Tree) []string {
	c.Merge(stored)
	return c.conflicts
}

func (c *Change) mergeTrees(path []string, before, after, stored Tree) Tree {
	out := Tree{}
	maps.Copy(out, stored)
	for _, key := range keys(before, after) {
		if equal(before[key], after[key]) {
			continue
		}
		if merged := c.merge(child(path, key), before[key], after[key], stored[key]); merged != nil {
			out[key] = merged
		} else {
			delete(out, key)
		}
	}
	if stored != nil {
		return out
	}
	if len(out) == 0 {
		return nil
	}
	// A new object needs its zero fields too, since the schema may require them.
	for key, value := range after {
		if _, ok := out[key]; !ok && !absent(value) && c.unset(child(path, key), value) {
			out[key] = value
		}
	}
	return out
}

// merge handles one field that the caller changed. Nil stands for absent.
func (c *Change) merge(path []string, before, after, stored any) any {
	if b, a, s, ok := asThreeLists(before, after, stored); ok && len(a)+len(b) > 0 {
		switch merged := c.mergeList(path, b, a, s); {
		case slices.EqualFunc(merged, s, equal):
			return stored
		case len(merged) > 0:
			return merged
		case len(a) > 0:
			return nil
		}
		return after // an empty list stays only if the Go type writes one
	}
	items, _ := asItems(stored)
	if _, isList := after.([]any); (isList || after == nil) && IsZero(before) && IsZero(after) && len(items) > 0 {
		return stored // from one kind of empty to another, beside another writer's items
	}
	b, wasTree := before.(Tree)
	a, isTree := after.(Tree)
	s, storedTree := stored.(Tree)
	switch {
	case isTree && (wasTree || storedTree):
		if merged := c.mergeTrees(path, b, a, s); merged != nil {
			return merged
		}
		return nil
	case after == nil && wasTree && storedTree && !c.isStruct(path):
		if rest := c.mergeTrees(path, b, nil, s); len(rest) > 0 {
			return rest
		}
	case isTree && len(a) > 0:
		return c.mergeTrees(path, nil, a, nil) // to repair the conditions inside
	}
	return after
}

func asThreeLists(before, after, stored any) (b, a, s []any, ok bool) {
	b, wasList := asItems(before)
	a, isList := asItems(after)
	s, storedList := asItems(stored)
	return b, a, s, wasList && isList && storedList
}

// Replay makes the change from before to after to the status of obj, in memory.
// A list with a conflict stays as obj has it.
func Replay(before, after, obj client.Object) error {
	change, err := Between(before, after)
	if err != nil {
		return err
	}
	status, err := change.Stored(obj)
	if err != nil {
		return err
	}
	return put(obj, change.Merge(status))
}
