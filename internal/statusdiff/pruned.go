package statusdiff

import "fmt"

// Pruned names the values that a patch from stored to sent set, and that the
// server's reply lacks.
func (c *Change) Pruned(stored, sent, reply Tree) []string {
	return c.pruned("status", nil, stored, sent, reply)
}

func (c *Change) pruned(name string, path []string, stored, sent, reply any) []string {
	if IsZero(sent) || equal(stored, sent) {
		return nil
	}
	var names []string
	switch sent := sent.(type) {
	case Tree:
		s, _ := stored.(Tree)
		r, _ := reply.(Tree)
		for _, key := range keys(sent, nil) {
			names = append(names, c.pruned(name+"."+key, child(path, key), s[key], sent[key], r[key])...)
		}
	case []any:
		was, got := c.counterparts(path, sent, stored), c.counterparts(path, sent, reply)
		r, _ := reply.([]any)
		for i, item := range sent {
			if got[i] == nil && i < len(r) {
				got[i] = r[i]
			}
			names = append(names, c.pruned(fmt.Sprintf("%s[%d]", name, i), child(path, anyItem), was[i], item, got[i])...)
		}
	default:
		if IsZero(reply) {
			return []string{name}
		}
	}
	if len(names) > 0 && reply == nil {
		return []string{name} // all of it
	}
	return names
}

// counterparts returns for each of items the same item in the list other, or nil.
func (c *Change) counterparts(path []string, items []any, other any) []any {
	ours, theirs := asList(items), asList(other)
	listKeys := c.listKeys(path, ours, theirs)
	ids, _ := identify(ours, listKeys)
	_, index := identify(theirs, listKeys)
	out := make([]any, len(items))
	for i, id := range ids {
		if j, ok := index[id]; ok {
			out[i] = theirs[j]
		}
	}
	return out
}
