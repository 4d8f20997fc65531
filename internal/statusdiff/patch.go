package statusdiff

import (
	"slices"
	"strconv"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// Patch returns the operations that make the change to a status that is
// believed to be stored. On any other status they either fail or are still
// right. The tests compare only short, plain values: the server compares bytes,
// so free text and numbers could differ in spelling alone.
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
	sc, tc := asConditions(path, stored), asConditions(path, target)
	switch {
	case stored == nil && (isTree || tc != nil):
		return create(at, target)
	case sc != nil && tc != nil && target == nil:
		return append(patchConditions(at, sc, tc), uidpatch.Remove(at))
	case sc != nil && tc != nil:
		return patchConditions(at, sc, tc)
	case wasTree && isTree:
		return c.patchTree(at, path, s, t)
	case wasTree && target == nil && !c.isStruct(path):
		return append(c.patchTree(at, path, s, nil), uidpatch.Test(at, Tree{}), uidpatch.Remove(at))
	case target == nil:
		return []uidpatch.Op{uidpatch.Remove(at)}
	}
	return []uidpatch.Op{uidpatch.Add(at, target)}
}

// patchConditions edits conditions in place, by index, each behind a test of
// its type.
func patchConditions(at string, stored, target conditions) []uidpatch.Op {
	item := func(i int) string { return at + "/" + strconv.Itoa(i) }
	added := slices.DeleteFunc(slices.Clone(target), func(t Tree) bool { return stored.index(t) >= 0 })
	// To add a type without making a duplicate, or to drop the list, we must
	// know every type in it.
	exact := len(added) > 0 || len(target) == 0
	var ops []uidpatch.Op
	if exact {
		// A patch cannot test a length, but it can see where an appended item lands.
		ops = append(ops, uidpatch.Add(at+"/-", "end"), uidpatch.Test(item(len(stored)), "end"), uidpatch.Remove(item(len(stored))))
	}
	for i, s := range slices.Backward(stored) {
		t := target.find(s)
		changed := t == nil || stored.index(s) == i && !equal(s, t)
		if exact || changed {
			ops = append(ops, uidpatch.Test(item(i)+"/type", s["type"]))
		}
		if t == nil {
			ops = append(ops, uidpatch.Remove(item(i)))
		} else if changed {
			ops = append(ops, patchCondition(item(i), s, t)...)
		}
	}
	for _, t := range added {
		ops = append(ops, uidpatch.Add(at+"/-", t))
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
