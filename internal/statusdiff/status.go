// Package statusdiff decides what a status write contains. It does no I/O.
//
// A [Change] is merged into a stored status, and [Change.Patch] turns the
// result into JSON patch operations whose tests fail if the stored status was
// not as assumed in any way that matters.
package statusdiff

import (
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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

// statusType returns the Go type of the status, or nil if obj is unstructured.
func statusType(obj client.Object) reflect.Type {
	if f := field(obj); f.IsValid() {
		return f.Type()
	}
	return nil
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

// Of returns a copy of the status of obj at the precision that is stored.
func Of(obj client.Object) (Tree, error) {
	status, ok := raw(obj)
	if !ok {
		return nil, fmt.Errorf(`%T has no field tagged json:"status"`, obj)
	}
	encoded, err := encode(status, statusType(obj))
	if err != nil {
		return nil, fmt.Errorf("encode status: %w", err)
	}
	tree, ok := encoded.(Tree)
	if !ok && encoded != nil {
		return nil, fmt.Errorf("the status is a %T, not an object", encoded)
	}
	return tree, nil
}

// put replaces the status of obj.
func put(obj client.Object, status Tree) error {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		f := field(obj)
		f.SetZero()
		return convert(status, f.Addr().Interface())
	}
	var plain Tree
	if err := convert(status, &plain); err != nil {
		return err
	}
	if u.Object["status"] = plain; plain == nil {
		delete(u.Object, "status")
	}
	return nil
}

// Snapshot is DeepCopy for an object whose status a caller has edited. That may
// have put any Go value into an unstructured one, and DeepCopy panics on an int.
func Snapshot[T client.Object](obj T) T {
	u, ok := client.Object(obj).(*unstructured.Unstructured)
	if !ok {
		return obj.DeepCopyObject().(T)
	}
	u = &unstructured.Unstructured{Object: maps.Clone(u.Object)}
	if status, err := Of(u); err == nil { // otherwise its save reports the error
		_ = put(u, status) // it has just been decoded
	}
	return u.DeepCopyObject().(T)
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
