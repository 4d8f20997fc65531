package statusdiff

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Amend adapts the change to the objections that the server raised against
// Merge(stored). It reports whether it could, and names the fields of the
// change that it gave up.
func (c *Change) Amend(stored Tree, causes []metav1.StatusCause) (amended bool, dropped []string) {
	if c.before == nil {
		c.before = Tree{}
	}
	sent, done := c.Merge(stored), map[string]bool{}
	for _, cause := range causes {
		if done[cause.Field] {
			continue
		}
		done[cause.Field] = true
		// Kubernetes 1.30 names a field that breaks the schema without "status." in front.
		for _, name := range []string{cause.Field, "status." + cause.Field} {
			rest, inStatus := strings.CutPrefix(name, "status")
			if !inStatus {
				continue
			}
			if result := c.amend(nil, rest, cause.Type == metav1.CauseTypeFieldValueRequired, c.before, c.after, sent); result != notAmended {
				amended = true
				if result == givenUp {
					dropped = append(dropped, name)
				}
				break
			}
		}
	}
	return amended, dropped
}

type amendment int

const (
	notAmended amendment = iota
	adjusted             // nothing that the caller set is lost
	givenUp
)

// amend follows the server's field path, rest, as deep as it can be undone.
func (c *Change) amend(path []string, rest string, required bool, before, after, sent Tree) amendment {
	key, rest, ok := cutKey(rest, before, after)
	if !ok {
		return notAmended
	}
	path = child(path, key)
	if a, ok := after[key].(Tree); ok && rest != "" {
		b, existed := before[key].(Tree)
		s, _ := sent[key].(Tree)
		if !existed {
			b = Tree{}
		}
		if result := c.amend(path, rest, required, b, a, s); result != notAmended {
			return result
		}
	}
	b, a, s := asList(before[key]), asList(after[key]), asList(sent[key])
	if i, ok := cutIndex(rest); ok && b != nil && a != nil && i < len(s) {
		if undone, ok := c.undoItem(path, b, a, s[i]); ok {
			if equal(undone, a) {
				return notAmended
			}
			after[key] = undone.value()
			return givenUp
		}
	}
	items, _ := after[key].([]any)
	switch {
	case required && sent[key] == nil && len(items) > 0:
		after[key] = []any{} // another writer has removed the items that the caller kept
		return adjusted
	case !equal(before[key], after[key]):
		undo(key, before, after)
		return givenUp
	case required && sent[key] == nil:
		delete(before, key) // the Go type showed a field that is not stored: send it
		return adjusted
	case c.unset(path, after[key]):
		delete(before, key) // a zero that came along with a new object: leave it out
		delete(after, key)
		return adjusted
	}
	return notAmended
}

func undo(key string, before, after Tree) {
	if after[key] = before[key]; before[key] == nil {
		delete(after, key)
	}
}

// undoItem returns after without the caller's change to one item. It cannot if
// the list has no keys and lost an item, which may be this one before an edit.
func (c *Change) undoItem(path []string, before, after list, item Tree) (list, bool) {
	listKeys := c.listKeys(path, before, after)
	_, inAfter := identify(after, listKeys)
	beforeIDs, _ := identify(before, listKeys)
	if listKeys == nil && slices.ContainsFunc(beforeIDs, func(id itemID) bool { _, ok := inAfter[id]; return !ok }) {
		return nil, false
	}
	key := keyOf(item, listKeys)
	at, ok := inAfter[itemID{key: key}]
	if !ok {
		return after, true
	}
	isItem := func(t Tree) bool { return keyOf(t, listKeys) == key }
	was := slices.DeleteFunc(slices.Clone(before), func(t Tree) bool { return !isItem(t) })
	return slices.Insert(slices.DeleteFunc(slices.Clone(after), isItem), at, was...), true
}

// DropLargest gives up the largest field of the change, and names it. That is
// the innermost field which makes up most of its parent. The name is empty if
// the change sets nothing.
func (c *Change) DropLargest() string {
	largest := func(before, after Tree) (largest string, size int) {
		for _, key := range keys(after, nil) {
			if n := len(text(after[key])); n > size && !equal(before[key], after[key]) {
				largest, size = key, n
			}
		}
		return largest, size
	}
	name, before, after := "status", c.before, c.after
	key, size := largest(before, after)
	if size == 0 {
		return ""
	}
	for {
		name += "." + key
		b, _ := before[key].(Tree)
		a, _ := after[key].(Tree)
		innerKey, innerSize := largest(b, a)
		if 2*innerSize <= size {
			undo(key, before, after)
			return name
		}
		before, after, key, size = b, a, innerKey, innerSize
	}
}

// cutKey takes the longest key of a or b off a field path such as ".a.b" or
// "[a].b". A key may itself contain dots.
func cutKey(path string, a, b Tree) (key, rest string, ok bool) {
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		key = path[1:end]
		if path[0] == '[' {
			key = strings.TrimSuffix(key, "]")
		}
		if (path[0] == '.' || path[0] == '[') && (a[key] != nil || b[key] != nil) {
			return key, path[end:], true
		}
	}
	return "", "", false
}

func cutIndex(path string) (int, bool) {
	digits, _, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
	i, err := strconv.Atoi(digits)
	return i, err == nil && i >= 0
}
