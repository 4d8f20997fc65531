package statusdiff

import (
	"maps"
	"reflect"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is what a caller did to a status.
type Change struct {
	before, after Tree
	goType        reflect.Type // of the status; nil if unstructured
	managed       managed
	now           string   // the time of a transition that the caller did not date
	conflicts     []string // those of the last Merge
}

// Between returns the change from the status of before to that of after.
func Between(before, after client.Object) (*Change, error) {
	c := &Change{goType: statusType(before), now: time.Now().UTC().Format(time.RFC3339)}
	var err error
	if c.before, err = c.Stored(before); err != nil {
		return nil, err
	}
	if c.after, err = Of(after); err != nil {
		return nil, err
	}
	return c, nil
}

// Stored returns the status of an object that came from the server, and learns
// the keys of its lists.
func (c *Change) Stored(obj client.Object) (Tree, error) {
	c.managed.add(obj.GetManagedFields())
	return Of(obj)
}

// Assumed returns the best guess at the stored status, without asking the
// server. A Go struct is encoded even if nothing is stored for it, so one that
// is all zero counts as absent unless a field manager claims it. A wrong guess
// fails a test of the patch.
func (c *Change) Assumed() Tree {
	// The server encodes a built-in kind with the same Go type as we do.
	if c.goType == nil || strings.HasPrefix(indirect(c.goType).PkgPath(), "k8s.io/api/") {
		return c.before
	}
	return c.assumed(nil, c.before)
}

func (c *Change) assumed(path []string, tree Tree) Tree {
	if c.alwaysEncoded(path) && c.unset(path, tree) && !c.proven(path, tree) {
		if _, owned := c.managed.lookup(path); !owned {
			return nil
		}
	}
	out := maps.Clone(tree)
	for key, value := range tree {
		if inner, ok := value.(Tree); ok {
			if inner = c.assumed(child(path, key), inner); inner == nil {
				delete(out, key)
			} else {
				out[key] = inner
			}
		}
	}
	return out
}

// proven reports a zero struct with a field that only the server can have supplied.
func (c *Change) proven(path []string, tree Tree) bool {
	for key, value := range tree {
		if inner, ok := value.(Tree); ok && (!c.alwaysEncoded(child(path, key)) || c.proven(child(path, key), inner)) {
			return true
		}
	}
	return false
}

// Equivalent reports whether two statuses are equal, taking a field that is
// unset and one that is absent as the same.
func (c *Change) Equivalent(a, b Tree) bool { return c.equivalent(nil, a, b) }

func (c *Change) equivalent(path []string, a, b Tree) bool {
	for _, key := range keys(a, b) {
		at := child(path, key)
		ta, aIsTree := a[key].(Tree)
		tb, bIsTree := b[key].(Tree)
		same := equal(a[key], b[key]) || c.unset(at, a[key]) && c.unset(at, b[key]) || aIsTree && bIsTree && c.equivalent(at, ta, tb)
		if !same {
			return false
		}
	}
	return true
}
