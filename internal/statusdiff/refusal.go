package statusdiff

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Amend adapts the change to one objection that the server raised against
// Merge(stored), which is passed as sent. It reports whether it could, and
// whether that meant giving up a part of the change.
func (c *Change) Amend(cause metav1.StatusCause, sent Tree) (amended, dropped bool) {
	rest, ok := strings.CutPrefix(cause.Field, "status")
	if !ok {
		return false, false
	}
	if c.before == nil {
		c.before = Tree{}
	}
	return amend(nil, rest, cause.Type == metav1.CauseTypeFieldValueRequired, c.before, c.after, sent)
}

// amend follows the server's field path, rest, as deep as it can be undone.
func amend(path []string, rest string, required bool, before, after, sent Tree) (amended, dropped bool) {
	key, rest, ok := cutKey(rest, keys(before, after))
	if !ok {
		return false, false
	}
	path = child(path, key)
	if a, ok := after[key].(Tree); ok && rest != "" {
		b, existed := before[key].(Tree)
		s, _ := sent[key].(Tree)
		if !existed {
			b = Tree{}
		}
		if amended, dropped = amend(path, rest, required, b, a, s); amended {
			return amended, dropped
		}
	}
	b, a, s := asConditions(path, before[key]), asConditions(path, after[key]), asConditions(path, sent[key])
	if i, ok := cutIndex(rest); ok && b != nil && a != nil && i < len(s) {
		others := slices.DeleteFunc(a, func(c Tree) bool { return c["type"] == s[i]["type"] })
		if old := b.find(s[i]); old != nil {
			others = append(others, old)
		}
		amended = !equal(others.find(s[i]), asConditions(path, after[key]).find(s[i]))
		after[key] = others.list()
		return amended, amended
	}
	switch {
	case !equal(before[key], after[key]) && before[key] == nil:
		delete(after, key)
		return true, true
	case !equal(before[key], after[key]):
		after[key] = before[key]
		return true, true
	case required && sent[key] == nil:
		delete(before, key) // the Go type showed a member that is not stored: send it
		return true, false
	case isZero(after[key]):
		delete(before, key) // a zero that came along with a new object: leave it out
		delete(after, key)
		return true, false
	}
	return false, false
}

// cutKey takes the longest of keys off a field path such as ".a.b" or "[a].b".
// A key may itself contain dots.
func cutKey(path string, keys []string) (key, rest string, ok bool) {
	for _, k := range keys {
		for _, prefix := range []string{"." + k, "[" + k + "]"} {
			if r, cut := strings.CutPrefix(path, prefix); cut && (r == "" || r[0] == '.' || r[0] == '[') && len(k) >= len(key) {
				key, rest, ok = k, r, true
			}
		}
	}
	return key, rest, ok
}

func cutIndex(path string) (int, bool) {
	digits, _, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
	i, err := strconv.Atoi(digits)
	return i, err == nil && i >= 0
}

// Pruned names the values that a patch from stored to sent set, and that the
// server's reply lacks.
func Pruned(stored, sent, reply Tree) []string {
	return pruned("status", nil, stored, sent, reply)
}

func pruned(name string, path []string, stored, sent, reply any) []string {
	if isZero(sent) || equal(stored, sent) {
		return nil
	}
	var names []string
	switch sent := sent.(type) {
	case Tree:
		s, _ := stored.(Tree)
		r, _ := reply.(Tree)
		for _, key := range keys(sent, nil) {
			names = append(names, pruned(name+"."+key, child(path, key), s[key], sent[key], r[key])...)
		}
	case []any:
		r, _ := reply.([]any)
		keyed := asConditions(path, sent)
		for i, item := range sent {
			var was, got any
			if keyed != nil {
				was, got = asConditions(path, stored).find(keyed[i]), asConditions(path, reply).find(keyed[i])
			} else if i < len(r) {
				got = r[i]
			}
			names = append(names, pruned(fmt.Sprintf("%s[%d]", name, i), child(path, ""), was, item, got)...)
		}
	default:
		if isZero(reply) {
			return []string{name}
		}
	}
	if len(names) > 0 && reply == nil {
		return []string{name} // all of it
	}
	return names
}
