package statusdiff

import "slices"

// list is a list of objects.
type list []Tree

// asList returns v as a list, not nil even if v is absent, or nil if it is something else.
func asList(v any) list {
	items, ok := v.([]any)
	if !ok && !absent(v) {
		return nil
	}
	out := make(list, len(items))
	for i, item := range items {
		if out[i], ok = item.(Tree); !ok {
			return nil
		}
	}
	return out
}

func (l list) value() []any {
	out := make([]any, len(l))
	for i, item := range l {
		out[i] = item
	}
	return out
}

// itemID identifies an item across versions of a list.
type itemID struct {
	key string
	nth int // among the items with this key
}

// identify returns the ID of each item, and the index of each ID. Without
// listKeys an item is known by its whole value, so an edit makes it another.
func (l list) identify(listKeys []string) ([]itemID, map[itemID]int) {
	ids, index, seen := make([]itemID, len(l)), make(map[itemID]int, len(l)), map[string]int{}
	for i, item := range l {
		key := keyOf(item, listKeys)
		ids[i] = itemID{key, seen[key]}
		index[ids[i]] = i
		seen[key]++
	}
	return ids, index
}

func keyOf(item Tree, listKeys []string) string {
	if listKeys == nil {
		return text(item)
	}
	values := make([]any, len(listKeys))
	for i, name := range listKeys {
		values[i] = item[name]
	}
	return text(values)
}

// listKeys returns the fields that identify an item of the lists at path, or nil.
func (c *Change) listKeys(path []string, lists ...list) []string {
	if areConditions(path, lists...) {
		return []string{"type"}
	}
	names, _ := c.managed.lookup(path)
	return names
}

// mergeList applies the caller's additions, edits and removals to stored. The
// caller's items are in the caller's order, and each item that another writer
// added stays behind the one that it follows.
func (c *Change) mergeList(path []string, before, after, stored list) list {
	listKeys, itemPath := c.listKeys(path, before, after, stored), child(path, anyItem)
	seen := make(list, len(stored))
	for i, item := range stored {
		seen[i], _ = c.asSeen(itemPath, item).(Tree)
	}
	_, inBefore := before.identify(listKeys)
	afterIDs, inAfter := after.identify(listKeys)
	storedIDs, inStored := seen.identify(listKeys)

	others := make([]list, len(after)+1) // by how many of the caller's items come first
	place := 0
	for i, id := range storedIDs {
		if a, ok := inAfter[id]; ok {
			place = a + 1
		} else if _, removed := inBefore[id]; !removed {
			others[place] = append(others[place], stored[i])
		}
	}
	out := slices.Clone(others[0])
	for i, id := range afterIDs {
		var was Tree
		if b, ok := inBefore[id]; ok {
			was = before[b]
		}
		switch s, isStored := inStored[id]; {
		case isStored && listKeys == nil:
			out = append(out, stored[s])
		case isStored:
			out = append(out, c.mergeTrees(itemPath, was, after[i], stored[s]))
		case !equal(was, after[i]): // otherwise another writer removed it
			out = append(out, after[i])
		}
		out = append(out, others[i+1]...)
	}
	return out
}
