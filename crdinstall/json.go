package crdinstall

import (
	"fmt"
	"maps"
	"slices"
)

// object is a JSON object. CRDs are held in this form because the Go types
// would drop the fields that are newer than they are.
type object = map[string]any

// These read a JSON value, and give the zero value for one of another type.

func asObject(v any) object { o, _ := v.(object); return o }
func asList(v any) []any    { l, _ := v.([]any); return l }
func asString(v any) string { s, _ := v.(string); return s }
func isTrue(v any) bool     { b, _ := v.(bool); return b }

// dig returns the object at a path, or nil.
func dig(o object, path ...string) object {
	for _, key := range path {
		o = asObject(o[key])
	}
	return o
}

// with returns a copy of o in which the path holds value, or nothing if value
// is nil. All that is off the path is shared.
func with(o object, value any, path ...string) object {
	out := make(object, len(o)+1)
	maps.Copy(out, o)
	switch {
	case len(path) > 1:
		out[path[0]] = with(asObject(o[path[0]]), value, path[1:]...)
	case value == nil:
		delete(out, path[0])
	default:
		out[path[0]] = value
	}
	return out
}

// equal compares JSON values, in which 1 and 1.0 are the same.
func equal(a, b any) bool {
	switch a := a.(type) {
	case object:
		b, ok := b.(object)
		return ok && maps.EqualFunc(a, b, equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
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

// diff returns the first few paths at which two objects differ.
func diff(a, b object) []string {
	const most = 10
	var paths []string
	differences("", a, b, func(path string, _, _ any) bool {
		paths = append(paths, path)
		return len(paths) < most
	})
	return paths
}

// differences visits, in order, each place where a and b differ, until visit
// returns false. An absent member is nil.
func differences(path string, a, b any, visit func(path string, a, b any) bool) bool {
	if equal(a, b) {
		return true
	}
	if a, b := asObject(a), asObject(b); a != nil && b != nil {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if !differences(joinPath(path, key), a[key], b[key], visit) {
				return false
			}
		}
		return true
	}
	if a, b := asList(a), asList(b); len(a) > 0 && len(a) == len(b) {
		for i := range a {
			if !differences(fmt.Sprintf("%s[%d]", path, i), a[i], b[i], visit) {
				return false
			}
		}
		return true
	}
	return visit(path, a, b)
}

func joinPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
