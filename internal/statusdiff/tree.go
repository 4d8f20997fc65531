package statusdiff

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Tree is a JSON object in the form that unstructured objects use, except that
// a field whose value is null holds [null]. So nil always stands for absent.
type Tree = map[string]any

// null is JSON's null, as a value.
type null struct{}

func (null) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// encode returns v as it would be stored. t is its Go type, or nil if that is unknown.
func encode(v any, t reflect.Type) (any, error) {
	var out any
	if err := convert(v, &out); err != nil {
		return nil, err
	}
	markNulls(out, t)
	return out, nil
}

// convert decodes the JSON of from into to.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, to)
}

// markNulls keeps each null that type t can tell from an absent field, and drops the others.
func markNulls(v any, t reflect.Type) {
	switch v := v.(type) {
	case Tree:
		for key, value := range v {
			switch {
			case value != nil:
				markNulls(value, typeOf(t, key))
			case holdsNull(t, key):
				v[key] = null{}
			default:
				delete(v, key)
			}
		}
	case []any:
		for _, item := range v {
			markNulls(item, typeOf(t, anyItem))
		}
	}
}

// IsZero reports whether v is absent, null, or made of zeros only.
func IsZero(v any) bool {
	switch v := v.(type) {
	case nil:
		return true
	case Tree:
		for _, value := range v {
			if !IsZero(value) {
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

func absent(v any) bool { return v == nil || v == null{} }

func equal(a, b any) bool { return reflect.DeepEqual(a, b) }

// text returns the JSON of a value of a Tree, which always has one.
func text(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func keys(a, b Tree) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

// anyItem stands in a path for an item of a list.
const anyItem = "[]"

func child(path []string, key string) []string { return append(slices.Clip(path), key) }
