package statusdiff

import (
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Merge returns stored with the change made to it, and nil for a status that
// stays absent. Objects merge by member and conditions by type; other lists are
// values. Where both sides changed a value the caller wins. No argument is
// modified.
func (c *Change) Merge(stored Tree) Tree { return c.mergeTrees(nil, c.before, c.after, stored) }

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
	// A new object needs its zero members too, since the schema may require them.
	for key, member := range after {
		if _, ok := out[key]; !ok && isZero(member) {
			out[key] = member
		}
	}
	return out
}

// merge handles one member that the caller changed. Nil stands for absent.
func (c *Change) merge(path []string, before, after, stored any) any {
	if b, a, s := asConditions(path, before), asConditions(path, after), asConditions(path, stored); b != nil && a != nil && s != nil {
		merged := c.mergeConditions(path, b, a, s)
		switch {
		case equal(merged, s):
			return stored
		case len(merged) == 0 && (after == nil || len(a) > 0):
			return nil // an empty list stays only if the Go type writes one
		}
		return merged.list()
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

// Replay makes the change from before to after to the status of obj, in memory.
func Replay(before, after, obj client.Object) error {
	change, err := Between(before, after)
	if err != nil {
		return err
	}
	status, err := Of(obj)
	if err != nil {
		return err
	}
	return put(obj, change.Merge(status))
}
