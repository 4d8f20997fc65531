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
	sent := c.Merge(stored)
	for _, o := range c.objections(causes, sent) {
		ok, lost := c.amend(nil, o.path, o, c.before, c.after, sent)
		amended, dropped = amended || ok, append(dropped, lost...)
	}
	return amended, dropped
}

// objection is what the server says against one field, or against the items of
// one list. Those go together, as each look at a list takes all of its items.
type objection struct {
	path     string // within the status, such as ".a.b"
	required bool
	fields   []string // as errors name them
	items    []int    // the index of each field, if they are in a list
}

func (c *Change) objections(causes []metav1.StatusCause, sent Tree) (all []*objection) {
	byPath := map[string]*objection{}
	for _, cause := range causes {
		path, inStatus := strings.CutPrefix(cause.Field, "status")
		// Kubernetes 1.30 names a field that breaks the schema without "status." in front.
		if _, _, known := cutKey(path, c.before, c.after); !inStatus || !known {
			path = "." + cause.Field
		}
		field := "status" + path
		path, item := cutItem(path, sent)
		o := byPath[path]
		if o == nil {
			o = &objection{path: path, required: cause.Type == metav1.CauseTypeFieldValueRequired}
			byPath[path], all = o, append(all, o)
		}
		o.fields, o.items = append(o.fields, field), append(o.items, item)
	}
	return all
}

// cutItem takes an item of a list of tree, and what is below it, off a path.
// The index is -1 if the path leads through no list.
func cutItem(path string, tree Tree) (list string, index int) {
	for key, rest, ok := cutKey(path, tree, nil); ok; key, rest, ok = cutKey(rest, tree, nil) {
		items, _ := tree[key].([]any)
		digits, _, _ := strings.Cut(strings.TrimPrefix(rest, "["), "]")
		if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(items) {
			return strings.TrimSuffix(path, rest), i
		}
		tree, _ = tree[key].(Tree)
	}
	return path, -1
}

// amend follows the server's field path, rest, as deep as it can be undone.
func (c *Change) amend(path []string, rest string, o *objection, before, after, sent Tree) (amended bool, dropped []string) {
	key, rest, ok := cutKey(rest, before, after)
	if !ok {
		return false, nil
	}
	path = child(path, key)
	if a, ok := after[key].(Tree); ok && rest != "" {
		b, existed := before[key].(Tree)
		s, _ := sent[key].(Tree)
		if !existed {
			b = Tree{}
		}
		if amended, dropped := c.amend(path, rest, o, b, a, s); amended {
			return true, dropped
		}
	}
	if b, a, s := asList(before[key]), asList(after[key]), asList(sent[key]); rest == "" && b != nil && a != nil && s != nil && !slices.Contains(o.items, -1) {
		if undone, dropped, ok := c.undoItems(path, o, b, a, s); ok {
			if len(dropped) > 0 {
				after[key] = undone.value()
			}
			return len(dropped) > 0, dropped
		}
	}
	items, _ := after[key].([]any)
	switch {
	case o.required && sent[key] == nil && len(items) > 0:
		after[key] = []any{} // another writer has removed the items that the caller kept
	case !equal(before[key], after[key]):
		undo(key, before, after)
		return true, o.fields[:1]
	case o.required && sent[key] == nil:
		delete(before, key) // the Go type showed a field that is not stored: send it
	case c.unset(path, after[key]):
		delete(before, key) // a zero that came along with a new object: leave it out
		delete(after, key)
	default:
		return false, nil
	}
	return true, nil
}

func undo(key string, before, after Tree) {
	if after[key] = before[key]; before[key] == nil {
		delete(after, key)
	}
}

// undoItems returns after without the caller's changes to the rejected items. It
// cannot if the list has no keys and lost an item, which may be one before an edit.
func (c *Change) undoItems(path []string, o *objection, before, after, sent list) (undone list, dropped []string, ok bool) {
	listKeys := c.listKeys(path, before, after)
	was, is := group(before, listKeys), group(after, listKeys)
	for key := range was {
		if listKeys == nil && len(is[key]) < len(was[key]) {
			return nil, nil, false
		}
	}
	rejected := map[string]bool{}
	for n, i := range o.items {
		if key := keyOf(sent[i], listKeys); !rejected[key] && is[key] != nil && !equal(was[key], is[key]) {
			rejected[key], dropped = true, append(dropped, o.fields[n])
		}
	}
	for _, item := range after {
		if key := keyOf(item, listKeys); rejected[key] {
			undone = append(undone, was[key]...)
			delete(was, key)
		} else {
			undone = append(undone, item)
		}
	}
	return undone, dropped, true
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
