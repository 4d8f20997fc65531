// Package statusdiff decides what a status write contains. It does no I/O.
//
// A [Change] is merged into a stored status, and [Change.Patch] turns the
// result into JSON patch operations whose tests fail if the stored status was
// not as assumed in any way that matters.
package statusdiff

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Tree is a JSON object in the form that unstructured objects use.
type Tree = map[string]any

// field returns the status of a typed object. It is invalid if there is none.
func field(obj client.Object) reflect.Value {
	v := reflect.ValueOf(obj).Elem()
	if f, ok := jsonField(v.Type(), "status"); ok {
		if status, err := v.FieldByIndexErr(f.Index); err == nil {
			return status
		}
	}
	return reflect.Value{}
}

// jsonField finds the field of struct t that is encoded under name.
func jsonField(t reflect.Type, name string) (reflect.StructField, bool) {
	for i := t.NumField() - 1; i >= 0; i-- { // a status comes last
		f := t.Field(i)
		tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if tag == name {
			return f, true
		}
		if inner := indirect(f.Type); tag == "" && f.Anonymous && inner.Kind() == reflect.Struct {
			if found, ok := jsonField(inner, name); ok {
				found.Index = append([]int{i}, found.Index...)
				return found, true
			}
		}
	}
	return reflect.StructField{}, false
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// raw returns the status of obj as it is held, and whether its type has one.
func raw(obj client.Object) (any, bool) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u.Object["status"], true
	}
	if f := field(obj); f.IsValid() {
		return f.Addr().Interface(), true
	}
	return nil, false
}

// Has reports whether the type of obj has a status.
func Has(obj client.Object) bool {
	_, ok := raw(obj)
	return ok
}

// Identical is a cheap test that two objects of one type have the same status.
// It may say no where the difference would not be stored.
func Identical(a, b client.Object) bool {
	sa, _ := raw(a)
	sb, _ := raw(b)
	return reflect.DeepEqual(sa, sb)
}

// Of returns a copy of the status of obj at the precision that is stored,
// without null members.
func Of(obj client.Object) (Tree, error) {
	status, ok := raw(obj)
	if !ok {
		return nil, fmt.Errorf(`%T has no field tagged json:"status"`, obj)
	}
	data, err := json.Marshal(status)
	if err != nil {
		return nil, fmt.Errorf("encode status: %w", err)
	}
	var tree Tree
	if err := utiljson.Unmarshal(data, &tree); err != nil {
		return nil, fmt.Errorf("the status is not an object: %w", err)
	}
	dropNulls(tree)
	return tree, nil
}

func dropNulls(v any) {
	switch v := v.(type) {
	case Tree:
		for key, member := range v {
			if member == nil {
				delete(v, key)
			}
			dropNulls(member)
		}
	case []any:
		for _, item := range v {
			dropNulls(item)
		}
	}
}

// put replaces the status of obj.
func put(obj client.Object, status Tree) error {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		u.Object["status"] = status
		if status == nil {
			delete(u.Object, "status")
		}
		return nil
	}
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	f := field(obj)
	f.SetZero()
	return utiljson.Unmarshal(data, f.Addr().Interface())
}

// isZero reports whether a Go type could have produced v from nothing stored.
func isZero(v any) bool {
	switch v := v.(type) {
	case nil:
		return true
	case Tree:
		for _, member := range v {
			if !isZero(member) {
				return false
			}
		}
		return true
	case []any:
		return len(v) == 0
	default:
		return reflect.ValueOf(v).IsZero()
	}
}

func equal(a, b any) bool { return reflect.DeepEqual(a, b) }

// Equivalent reports whether two statuses are equal, taking a zero member and
// an absent one as the same.
func Equivalent(a, b Tree) bool {
	for _, key := range keys(a, b) {
		ta, aIsTree := a[key].(Tree)
		tb, bIsTree := b[key].(Tree)
		if same := equal(a[key], b[key]) || isZero(a[key]) && isZero(b[key]) || aIsTree && bIsTree && Equivalent(ta, tb); !same {
			return false
		}
	}
	return true
}

// Share gives dst the status of src, without copying it.
func Share(dst, src client.Object) {
	if u, ok := dst.(*unstructured.Unstructured); ok {
		delete(u.Object, "status")
		if status, _ := raw(src); status != nil {
			u.Object["status"] = status
		}
		return
	}
	field(dst).Set(field(src))
}
