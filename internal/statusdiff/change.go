package statusdiff

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is what a caller did to a status.
type Change struct {
	before, after Tree
	goType        reflect.Type // of the status; nil if unstructured
	managed       []metav1.ManagedFieldsEntry
	now           string // the time of a transition that the caller did not date
}

// Between returns the change from the status of before to that of after.
func Between(before, after client.Object) (*Change, error) {
	c := &Change{managed: before.GetManagedFields(), now: time.Now().UTC().Format(time.RFC3339)}
	var err error
	if c.before, err = Of(before); err != nil {
		return nil, err
	}
	if c.after, err = Of(after); err != nil {
		return nil, err
	}
	if _, ok := before.(*unstructured.Unstructured); !ok {
		c.goType = field(before).Type()
	}
	return c, nil
}

// typeAt returns the Go type of the member at path, or nil if that is unknown.
func (c *Change) typeAt(path []string) reflect.Type {
	t := c.goType
	for _, key := range path {
		if t == nil {
			return nil
		}
		switch t = indirect(t); t.Kind() {
		case reflect.Map:
			t = t.Elem()
		case reflect.Struct:
			f, _ := jsonField(t, key)
			t = f.Type
		default:
			return nil
		}
	}
	return t
}

// isStruct tells a struct, which a caller removes as a whole, from a map, which
// vanishes from JSON when the caller removes the last key that it knows of.
func (c *Change) isStruct(path []string) bool {
	t := c.typeAt(path)
	return t != nil && indirect(t).Kind() == reflect.Struct
}

// alwaysEncoded reports a struct that is there in JSON whether or not it is
// stored. One behind a pointer or in a map is not.
func (c *Change) alwaysEncoded(path []string) bool {
	t := c.typeAt(path)
	return t != nil && t.Kind() == reflect.Struct && (len(path) == 0 || c.isStruct(path[:len(path)-1]))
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
	if isZero(tree) && c.alwaysEncoded(path) && !c.claimed(path) && !c.proven(path, tree) {
		return nil
	}
	out := maps.Clone(tree)
	for key, member := range tree {
		if inner, ok := member.(Tree); ok {
			if inner = c.assumed(child(path, key), inner); inner == nil {
				delete(out, key)
			} else {
				out[key] = inner
			}
		}
	}
	return out
}

// proven reports a zero struct with a member that only the server can have supplied.
func (c *Change) proven(path []string, tree Tree) bool {
	for key, member := range tree {
		if inner, ok := member.(Tree); ok && (!c.alwaysEncoded(child(path, key)) || c.proven(child(path, key), inner)) {
			return true
		}
	}
	return false
}

func (c *Change) claimed(path []string) bool {
	return slices.ContainsFunc(c.managed, func(e metav1.ManagedFieldsEntry) bool {
		var fields Tree
		if e.Subresource != "status" || e.FieldsV1 == nil || json.Unmarshal(e.FieldsV1.GetRawBytes(), &fields) != nil {
			return false
		}
		for _, key := range append([]string{"status"}, path...) {
			fields, _ = fields["f:"+key].(Tree)
		}
		return fields != nil
	})
}

func child(path []string, key string) []string { return append(slices.Clip(path), key) }

func keys(a, b Tree) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
