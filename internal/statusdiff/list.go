package statusdiff

import (
	"slices"
	"strings"
)

// list is a list of objects.
type list []Tree

// asItems returns the items of a list of any kind. An absent one has none.
func asItems(v any) ([]any, bool) {
	items, ok := v.([]any)
	return items, ok || absent(v)
}

// asList returns v as a list, not nil even if v is absent, or nil if it is something else.
func asList(v any) list {
	items, ok := asItems(v)
	if !ok {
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
func identify[T any](l []T, listKeys []string) ([]itemID, map[itemID]int) {
	ids, index, seen := make([]itemID, len(l)), make(map[itemID]int, len(l)), map[string]int{}
	for i, item := range l {
		key := keyOf(item, listKeys)
		ids[i] = itemID{key, seen[key]}
		index[ids[i]] = i
		seen[key]++
	}
	return ids, index
}

// group returns the items of a list by their keys.
func group(l list, listKeys []string) map[string]list {
	groups := map[string]list{}
	for _, item := range l {
		key := keyOf(item, listKeys)
		groups[key] = append(groups[key], item)
	}
	return groups
}

func keyOf(item any, listKeys []string) string {
	fields, isObject := item.(Tree)
	if listKeys == nil || !isObject {
		return text(item)
	}
	values := make([]any, len(listKeys))
	for i, name := range listKeys {
		values[i] = fields[name]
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
// added stays behind the one that it follows. A list with a conflict stays as stored.
func (c *Change) mergeList(path []string, before, after, stored []any) []any {
	var listKeys []string
	if b, a, s := asList(before), asList(after), asList(stored); b != nil && a != nil && s != nil {
		if areConditions(path, b, a, s) {
			return c.mergeConditions(path, b, a, s).value()
		}
		listKeys = c.listKeys(path, b, a, s)
	}
	itemPath := child(path, anyItem)
	seen := make([]any, len(stored))
	for i, item := range stored {
		seen[i] = c.asSeen(itemPath, item)
	}
	beforeIDs, inBefore := identify(before, listKeys)
	afterIDs, inAfter := identify(after, listKeys)
	storedIDs, inStored := identify(seen, listKeys)

	removed := only(before, beforeIDs, inAfter, inStored)
	ours, theirs := only(after, afterIDs, inBefore, inStored), only(seen, storedIDs, inBefore, inAfter)
	if listKeys == nil && mayBeOneItem(removed, ours, theirs) {
		c.conflicts = append(c.conflicts, strings.ReplaceAll("status."+strings.Join(path, "."), "."+anyItem, anyItem))
		return stored
	}

	others := make([][]any, len(after)+1) // by how many of the caller's items come first
	place := 0
	for i, id := range storedIDs {
		if a, ok := inAfter[id]; ok {
			place = a + 1
		} else if _, known := inBefore[id]; !known {
			others[place] = append(others[place], stored[i])
		}
	}
	out := slices.Clone(others[0])
	for i, id := range afterIDs {
		var was Tree
		b, existed := inBefore[id]
		if existed {
			was, _ = before[b].(Tree)
		}
		switch s, isStored := inStored[id]; {
		case isStored && listKeys == nil:
			out = append(out, stored[s])
		case isStored:
			out = append(out, c.mergeTrees(itemPath, was, after[i].(Tree), stored[s].(Tree)))
		case !existed || !equal(before[b], after[i]): // otherwise another writer removed it
			out = append(out, after[i])
		}
		out = append(out, others[i+1]...)
	}
	return out
}

// only returns the items of one list that both of the others lack.
func only(items []any, ids []itemID, second, third map[itemID]int) (own []any) {
	for i, id := range ids {
		_, inSecond := second[id]
		_, inThird := third[id]
		if !inSecond && !inThird {
			own = append(own, items[i])
		}
	}
	return own
}

// mayBeOneItem reports whether a new item of ours and one of theirs may be two
// versions of one. Without keys, an edit is a removal and an addition, so they may
// if both sides removed an item. Theirs may also be ours with the server's defaults.
func mayBeOneItem(removed, ours, theirs []any) bool {
	return slices.ContainsFunc(ours, func(our any) bool {
		_, isObject := our.(Tree)
		return len(removed) > 0 && len(theirs) > 0 ||
			isObject && slices.ContainsFunc(theirs, func(their any) bool { return extends(their, our) })
	})
}

// extends reports whether whole is part, but for fields that part lacks.
func extends(whole, part any) bool {
	switch part := part.(type) {
	case Tree:
		fields, ok := whole.(Tree)
		for key, value := range part {
			if !extends(fields[key], value) {
				return false
			}
		}
		return ok
	case []any:
		items, ok := whole.([]any)
		return ok && slices.EqualFunc(items, part, extends)
	}
	return equal(whole, part)
}
