// Package jsonvalue reads, copies and compares decoded JSON. CRDs are held in
// that form because the Go types would drop the fields that are newer than they are.
package jsonvalue

import (
	"fmt"
	"maps"
	"slices"
)

// Object is a JSON object.
type Object = map[string]any

// AsObject returns nil for a value of another type.
func AsObject(v any) Object { o, _ := v.(Object); return o }

// AsList returns nil for a value of another type.
func AsList(v any) []any { l, _ := v.([]any); return l }

// AsString returns "" for a value of another type.
func AsString(v any) string { s, _ := v.(string); return s }

// IsTrue is false for a value of another type.
func IsTrue(v any) bool { b, _ := v.(bool); return b }

// IsEmpty reports null, and each type's zero value.
func IsEmpty(value any) bool {
	switch v := value.(type) {
	case Object:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0)
}

// Dig returns the object at a path, or nil.
func Dig(o Object, path ...string) Object {
	for _, key := range path {
		o = AsObject(o[key])
	}
	return o
}

// With returns a copy of o in which the path holds value, or nothing if value
// is nil. All that is off the path is shared.
func With(o Object, value any, path ...string) Object {
	out := make(Object, len(o)+1)
	maps.Copy(out, o)
	switch {
	case len(path) > 1:
		out[path[0]] = With(AsObject(o[path[0]]), value, path[1:]...)
	case value == nil:
		delete(out, path[0])
	default:
		out[path[0]] = value
	}
	return out
}

// Equal compares JSON values, in which 1 and 1.0 are the same.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case Object:
		b, ok := b.(Object)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case int64:
		if b, ok := b.(float64); ok {
			return float64(a) == b
		}
	case float64:
		if b, ok := b.(int64); ok {
			return a == float64(b)
		}
	}
	return a == b
}

// Differences visits, in order, each place where a and b differ, until visit
// returns false. An absent field is nil.
func Differences(path string, a, b any, visit func(path string, a, b any) bool) bool {
	if Equal(a, b) {
		return true
	}
	if a, b := AsObject(a), AsObject(b); a != nil && b != nil {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if !Differences(JoinPath(path, key), a[key], b[key], visit) {
				return false
			}
		}
		return true
	}
	if a, b := AsList(a), AsList(b); len(a) > 0 && len(a) == len(b) {
		for i := range a {
			if !Differences(fmt.Sprintf("%s[%d]", path, i), a[i], b[i], visit) {
				return false
			}
		}
		return true
	}
	return visit(path, a, b)
}

// JoinPath adds a key to a path such as "spec.names".
func JoinPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Scalars visits each string, number and boolean in value.
func Scalars(value any, visit func(any)) {
	switch v := value.(type) {
	case nil:
	case Object:
		for _, field := range v {
			Scalars(field, visit)
		}
	case []any:
		for _, item := range v {
			Scalars(item, visit)
		}
	default:
		visit(v)
	}
}
