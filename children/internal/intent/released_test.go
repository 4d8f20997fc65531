package intent_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// These turn the result of apimachinery's converter into the document of the release
// 6ccb1d5, whose hash is stored in clusters.

// dropUnset removes from doc, the JSON of v, what a Go struct only seems to
// set: a nil, and an optional struct that is zero. A pointer to a zero stays, as
// does a zero in a field that is not optional.
func dropUnset(v reflect.Value, doc any) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return
	}
	switch doc := doc.(type) {
	case []any:
		if v.Kind() == reflect.Slice && v.Len() == len(doc) {
			for i, item := range doc {
				dropUnset(v.Index(i), item)
			}
		}
	case map[string]any:
		_, ownJSON := reflect.Zero(reflect.PointerTo(v.Type())).Interface().(json.Marshaler)
		switch {
		case ownJSON:
		case v.Kind() == reflect.Struct:
			dropUnsetFields(v, doc)
		case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
			for key, item := range v.Seq2() {
				if item.Kind() == reflect.Slice && item.Type().Elem().Kind() == reflect.Uint8 && doc[key.String()] == nil {
					doc[key.String()] = "" // a key of a Secret, with no bytes
				}
				dropUnset(item, doc[key.String()])
			}
		}
	}
}

func dropUnsetFields(v reflect.Value, doc map[string]any) {
	maps.DeleteFunc(doc, func(_ string, value any) bool { return value == nil })
	for i := range v.NumField() {
		if !nests(v.Field(i)) { // most do not, and a tag is slow to read
			continue
		}
		field := v.Type().Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			dropUnset(v.Field(i), doc)
			continue
		}
		name = cmp.Or(name, field.Name)
		value, present := doc[name]
		if !present {
			continue
		}
		dropUnset(v.Field(i), value)
		inner, isMap := value.(map[string]any)
		optionalStruct := field.Type.Kind() == reflect.Struct && strings.Contains(options, "omitempty")
		if optionalStruct && (isMap && len(inner) == 0 || v.Field(i).IsZero()) {
			delete(doc, name)
		}
	}
}

func nests(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		return !v.IsNil()
	}
	return v.Kind() == reflect.Struct
}
