package statusdiff

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// Patch returns the operations that make the change to a status that is
// believed to be stored. On any other status they either fail or are still
// right. The tests compare as little as they can: the server compares bytes,
// and with fields that the Go type lacks, so a test can fail without a race.
func (c *Change) Patch(stored Tree) []uidpatch.Op {
	target := c.Merge(stored)
	switch {
	case target == nil:
		return nil
	case stored == nil:
		return create("/status", target)
	}
	return c.patchTree("/status", nil, stored, target)
}

// create adds a container, unless another writer has done so first.
func create(at string, value any) []uidpatch.Op {
	return []uidpatch.Op{uidpatch.Test(at, nil), uidpatch.Add(at, value)}
}

func (c *Change) patchTree(at string, path []string, stored, target Tree) []uidpatch.Op {
	var ops []uidpatch.Op
	for _, key := range keys(stored, target) {
		if !equal(stored[key], target[key]) {
			ops = append(ops, c.patch(pointer(at, key), child(path, key), stored[key], target[key])...)
		}
	}
	return ops
}

func (c *Change) patch(at string, path []string, stored, target any) []uidpatch.Op {
	s, wasTree := stored.(Tree)
	t, isTree := target.(Tree)
	sl, tl := asList(stored), asList(target)
	items, wasList := stored.([]any)
	_, isList := target.([]any)
	switch {
	case absent(stored) && (isTree || isList):
		return create(at, target)
	case !absent(stored) && sl != nil && tl != nil && isList:
		return c.patchList(at, path, sl, tl)
	case !absent(stored) && sl != nil && absent(target):
		return slices.Concat(c.patchList(at, path, sl, nil), c.patch(at, path, null{}, target))
	case wasList && target == nil:
		return append(testItems(at, items), uidpatch.Remove(at))
	case wasList:
		return append(testItems(at, items), uidpatch.Add(at, target))
	case wasTree && isTree:
		return c.patchTree(at, path, s, t)
	case wasTree && target == nil && !c.isStruct(path):
		return append(c.patchTree(at, path, s, nil), uidpatch.Test(at, Tree{}), uidpatch.Remove(at))
	case target == nil:
		return []uidpatch.Op{uidpatch.Remove(at)}
	}
	return []uidpatch.Op{uidpatch.Add(at, target)}
}

// patchList edits a list of objects in place, by index. Each item that it
// touches is behind a test of its keys, or of its whole value if it has none.
func (c *Change) patchList(at string, path []string, stored, target list) []uidpatch.Op {
	item := func(i int) string { return at + "/" + strconv.Itoa(i) }
	listKeys := c.listKeys(path, stored, target)
	storedIDs, inStored := identify(stored, listKeys)
	targetIDs, inTarget := identify(target, listKeys)

	// Additions and moves come last, when the list has only the items that stay.
	order := slices.DeleteFunc(slices.Clone(storedIDs), func(id itemID) bool { _, stays := inTarget[id]; return !stays })
	var placements []uidpatch.Op
	moved := map[itemID]bool{}
	for i, id := range targetIDs {
		switch _, isStored := inStored[id]; {
		case !isStored:
			placements = append(placements, uidpatch.Add(item(i), target[i]))
		case order[0] == id:
			order = order[1:]
		default:
			from := slices.Index(order, id)
			placements = append(placements, uidpatch.Move(item(i+from), item(i)))
			order, moved[id] = slices.Delete(order, from, from+1), true
		}
	}

	// To add an item without making a duplicate, or to drop the list, we must know all of it.
	var ops []uidpatch.Op
	exact := len(placements) > 0 || len(target) == 0
	if exact || listKeys == nil {
		ops = testLength(at, len(stored))
	}
	// A test of a whole item would fail on a field that the Go type lacks. So without
	// keys, an item that stays is told from a new one by the fields that we know of.
	telling := listKeys
	if listKeys == nil {
		all := Tree{}
		for _, t := range target {
			maps.Copy(all, t)
		}
		telling = keys(all, nil)
	}
	conditions := areConditions(path, stored, target)
	for i, s := range slices.Backward(stored) {
		t, stays := inTarget[storedIDs[i]]
		changed := !stays || !equal(s, target[t])
		switch {
		case listKeys == nil && (changed || moved[storedIDs[i]]):
			ops = append(ops, testValue(item(i), s)...)
		case exact || changed:
			for _, key := range telling {
				ops = append(ops, testValue(pointer(item(i), key), s[key])...)
			}
		}
		switch {
		case !stays:
			ops = append(ops, uidpatch.Remove(item(i)))
		case changed && conditions:
			ops = append(ops, patchCondition(item(i), s, target[t])...)
		case changed:
			ops = append(ops, c.patchTree(item(i), child(path, anyItem), s, target[t])...)
		}
	}
	return append(ops, placements...)
}

// testLength fails unless a list has n items. A patch cannot test a length, but
// it can see where an appended item lands.
func testLength(at string, n int) []uidpatch.Op {
	end := at + "/" + strconv.Itoa(n)
	return []uidpatch.Op{uidpatch.Add(at+"/-", "end"), uidpatch.Test(end, "end"), uidpatch.Remove(end)}
}

// testValue fails unless v is stored. The server panics when it compares lists
// that hold a null, so a value that may have one is tested part by part.
func testValue(at string, v any) []uidpatch.Op {
	if encoded := text(v); !strings.Contains(encoded, "[null") && !strings.Contains(encoded, ",null") {
		return []uidpatch.Op{uidpatch.Test(at, v)}
	}
	var ops []uidpatch.Op
	switch v := v.(type) {
	case Tree:
		for _, key := range keys(v, nil) {
			ops = append(ops, testValue(pointer(at, key), v[key])...)
		}
	case []any:
		ops = testItems(at, v)
	default:
		ops = append(ops, uidpatch.Test(at, v))
	}
	return ops
}

// testItems fails unless a list has just these items, even if it has gained a null.
func testItems(at string, items []any) []uidpatch.Op {
	ops := testLength(at, len(items))
	for i, item := range items {
		ops = append(ops, testValue(at+"/"+strconv.Itoa(i), item)...)
	}
	return ops
}

func patchCondition(at string, stored, target Tree) []uidpatch.Op {
	// The transition time is right only for the status that we compared with.
	ops := []uidpatch.Op{uidpatch.Test(at+"/status", stored["status"])}
	for _, key := range keys(stored, target) {
		if target[key] != nil && (!equal(stored[key], target[key]) || slices.Contains(unit(), key)) {
			ops = append(ops, uidpatch.Add(pointer(at, key), target[key]))
		} else if target[key] == nil {
			ops = append(ops, uidpatch.Remove(pointer(at, key)))
		}
	}
	for _, key := range unit() {
		if stored[key] == nil && target[key] == nil {
			ops = append(ops, uidpatch.Test(pointer(at, key), nil))
		}
	}
	return ops
}

func pointer(at, key string) string {
	return at + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}
