package intent

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
)

var errThrough = errors.New("it passes through a list or a value")

// Path splits a path such as "data.tls.crt" into field names, whose own dots it
// keeps. The Go type of the kind decides. Where that says nothing, or is nil, the
// field must be in doc.
func Path(text string, kind reflect.Type, doc any) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	for kind != nil && kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	name, rest, _ := strings.Cut(text, ".")
	object, isObject := doc.(map[string]any)
	switch {
	case kind == nil || kind.Kind() == reflect.Interface || reflect.PointerTo(kind).Implements(reflect.TypeFor[json.Marshaler]()):
		if !isObject {
			return nil, errThrough
		}
		kind, name = nil, longestKey(object, text)
		if name == "" {
			return nil, errors.New("the child does not set that field, and has no Go type that declares it")
		}
		rest = strings.TrimPrefix(text[len(name):], ".")
	case kind.Kind() == reflect.Struct:
		fields := reflect.VisibleFields(kind)
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return strings.HasPrefix(f.Tag.Get("json")+",", name+",") })
		if i < 0 || name == "" {
			return nil, errors.New("the kind has no such field")
		}
		kind = fields[i].Type
	case kind.Kind() == reflect.Map:
		kind, name = kind.Elem(), longestKey(object, text)
		if name == "" { // a key that only others set
			return []string{text}, nil
		}
		rest = strings.TrimPrefix(text[len(name):], ".")
	default:
		return nil, errThrough
	}
	inner, err := Path(rest, kind, object[name])
	return append([]string{name}, inner...), err
}

// longestKey returns the key of object that text names, or whose map it leads into.
func longestKey(object map[string]any, text string) (longest string) {
	for key, value := range object {
		_, isObject := value.(map[string]any)
		if len(key) > len(longest) && (key == text || isObject && strings.HasPrefix(text, key+".")) {
			longest = key
		}
	}
	return longest
}
