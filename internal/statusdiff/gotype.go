package statusdiff

import (
	"encoding/json"
	"reflect"
	"strings"
)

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

func encodesItself(t reflect.Type) bool {
	return reflect.PointerTo(indirect(t)).Implements(reflect.TypeFor[json.Marshaler]())
}

// typeOf returns the Go type of a field or an item of t. It is nil if that is
// unknown, as it is inside free-form JSON.
func typeOf(t reflect.Type, key string) reflect.Type {
	if t == nil {
		return nil
	}
	switch t = indirect(t); {
	case t.Kind() == reflect.Struct:
		f, _ := jsonField(t, key)
		return f.Type
	case (t.Kind() == reflect.Map || t.Kind() == reflect.Slice) && !encodesItself(t):
		return t.Elem()
	}
	return nil
}

// holdsNull reports whether a null under key means something to type t. A nil
// field of a struct, and a nil slice or map, only stand for nothing.
func holdsNull(t reflect.Type, key string) bool {
	value := typeOf(t, key)
	return value == nil || indirect(t).Kind() == reflect.Map &&
		(encodesItself(value) || value.Kind() != reflect.Slice && value.Kind() != reflect.Map)
}

// typeAt returns the Go type of the field at path, or nil if that is unknown.
func (c *Change) typeAt(path []string) reflect.Type {
	t := c.goType
	for _, key := range path {
		t = typeOf(t, key)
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

// unset reports whether the Go type could have produced v from nothing stored.
// That is not always a zero: the zero Quantity is "0".
func (c *Change) unset(path []string, v any) bool {
	if IsZero(v) || !c.alwaysEncoded(path) {
		return IsZero(v)
	}
	if tree, ok := v.(Tree); ok {
		for key, value := range tree {
			if !c.unset(child(path, key), value) {
				return false
			}
		}
		return true
	}
	return text(v) == text(reflect.New(c.typeAt(path)).Interface())
}

// asSeen returns a stored value as the Go type shows it: without the fields
// that the type lacks, and with those that it always encodes.
func (c *Change) asSeen(path []string, stored any) any {
	t := c.typeAt(path)
	if t == nil {
		return stored
	}
	typed := reflect.New(t).Interface()
	if convert(stored, typed) != nil {
		return stored // the caller cannot have read it
	}
	seen, err := encode(typed, t)
	if err != nil {
		return stored
	}
	return seen
}
