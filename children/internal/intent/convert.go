package intent

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Converter turns objects into JSON values, and remembers the fields of each Go
// type. The zero value is ready, and is safe for concurrent use.
type Converter struct{ structs sync.Map }

type structField struct {
	name      string // empty if its own fields are inlined
	omitEmpty bool
	omitZero  func(reflect.Value) bool
}

func (c *Converter) fieldsOf(t reflect.Type) []structField {
	if known, ok := c.structs.Load(t); ok {
		return known.([]structField)
	}
	fields := make([]structField, t.NumField())
	for i := range fields {
		field := t.Field(i)
		options := strings.Split(field.Tag.Get("json"), ",")
		fields[i] = structField{name: options[0], omitEmpty: slices.Contains(options[1:], "omitempty")}
		if !field.Anonymous && !slices.Contains(options[1:], "embed") {
			fields[i].name = cmp.Or(options[0], field.Name)
		}
		if slices.Contains(options[1:], "omitzero") {
			fields[i].omitZero = value.OmitZeroFunc(field.Type)
		}
	}
	c.structs.Store(t, fields)
	return fields
}

// EmptyList is a list that an object gives with no items, as opposed to nil.
type EmptyList struct {
	// Path names an item of a list by its value.
	Path fieldpath.Path
	// Omitted says that the document lacks it, as the JSON of the Go type does.
	Omitted bool
}

// conversion is one object's. It leaves out what a struct only seems to set: a nil, and
// an optional struct that is zero. A pointer to a zero stays, as does a zero in a field
// that is not optional.
type conversion struct {
	*Converter
	empty []EmptyList
	err   error
}

// within puts the empty lists after the first n into element.
func (c *conversion) within(n int, element func() fieldpath.PathElement) {
	for i := n; i < len(c.empty); i++ {
		c.empty[i].Path = slices.Insert(c.empty[i].Path, 0, element())
	}
}

func (c *conversion) field(name string, convert func() any) any {
	n := len(c.empty)
	v := convert()
	c.within(n, func() fieldpath.PathElement { return fieldpath.FieldNameElement(name) })
	return v
}

func (c *conversion) list(length int, convert func(int) any) []any {
	if length == 0 {
		c.empty = append(c.empty, EmptyList{})
	}
	items := make([]any, length)
	for i := range items {
		n := len(c.empty)
		items[i] = convert(i)
		c.within(n, func() fieldpath.PathElement { return fieldpath.ValueElement(value.NewValueInterface(items[i])) })
	}
	return items
}

// untyped copies a value of an unstructured object as if through JSON.
func (c *conversion) untyped(v any) any {
	switch v := v.(type) {
	case nil, bool, int64:
		return v
	case string:
		if utf8.ValidString(v) {
			return v
		}
	case []any:
		if v != nil {
			return c.list(len(v), func(i int) any { return c.untyped(v[i]) })
		}
	case map[string]any:
		if v == nil {
			return nil
		}
		object := make(map[string]any, len(v))
		for name, field := range v {
			if field = c.field(name, func() any { return c.untyped(field) }); field != nil {
				object[name] = field
			}
		}
		return object
	}
	wrapped, err := Decode(map[string]any{"": v})
	if err != nil {
		c.err = err
		return nil
	}
	if number, isFloat := wrapped.Object[""].(float64); isFloat {
		return number
	}
	return c.untyped(wrapped.Object[""])
}

func (c *conversion) typed(v reflect.Value) any {
	if entry := value.TypeReflectEntryOf(v.Type()); entry.CanConvertToUnstructured() {
		converted, err := entry.ToUnstructured(v)
		c.err = cmp.Or(c.err, err)
		return converted
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		object := map[string]any{}
		c.addFields(object, v)
		return object
	case kind != reflect.Pointer && kind != reflect.Interface && kind != reflect.Slice && kind != reflect.Map:
		return c.scalar(v)
	case v.IsNil():
		return nil
	case isBytes(v):
		return base64.StdEncoding.EncodeToString(v.Bytes())
	case kind == reflect.Slice:
		return c.list(v.Len(), func(i int) any { return c.typed(v.Index(i)) })
	case kind != reflect.Map:
		return c.typed(v.Elem())
	case v.Type().Key().Kind() != reflect.String:
		return c.scalar(v) // which it is not
	}
	object := make(map[string]any, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		key, item := entry.Key().String(), entry.Value()
		if object[key] = c.field(key, func() any { return c.typed(item) }); object[key] == nil && isBytes(item) {
			object[key] = "" // a key of a Secret, with no bytes
		}
	}
	return object
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

func (c *conversion) scalar(v reflect.Value) any {
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint())
	case v.CanFloat():
		return v.Float()
	}
	c.err = fmt.Errorf("a value of type %s has no JSON that the server can store", v.Type())
	return nil
}

func (c *conversion) addFields(object map[string]any, v reflect.Value) {
	for i, f := range c.fieldsOf(v.Type()) {
		field := v.Field(i)
		kind := field.Kind()
		unset := f.omitEmpty && f.name != "" && kind == reflect.Struct
		switch {
		case f.name == "-", f.omitZero != nil && f.omitZero(field):
		case f.omitEmpty && (kind != reflect.Struct || unset) && field.IsZero(), f.omitEmpty && kind == reflect.Map && field.Len() == 0:
		case f.omitEmpty && kind == reflect.Slice && field.Len() == 0:
			if !isBytes(field) {
				c.empty = append(c.empty, EmptyList{fieldpath.Path{fieldpath.FieldNameElement(f.name)}, true})
			}
		case f.name == "":
			inlined, _ := c.typed(field).(map[string]any)
			maps.Copy(object, inlined)
		case kind == reflect.String || kind <= reflect.Float64:
			object[f.name] = c.scalar(field)
		default:
			converted := c.field(f.name, func() any { return c.typed(field) })
			if inner, isObject := converted.(map[string]any); converted != nil && (!unset || !isObject || len(inner) > 0) {
				object[f.name] = converted
			}
		}
	}
}
