package intent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Hash returns 128 bits of the SHA-256 of the JSON of doc. Hashes are stored in
// clusters: with another formula, an upgrade would rewrite every child and
// restart Pods.
func Hash(doc map[string]any) (string, error) {
	h := sha256.New()
	err := json.NewEncoder(h).Encode(doc)
	return hex.EncodeToString(h.Sum(nil)[:16]), err
}

// Fingerprint is the [Hash] of doc. That of a Secret covers the keys of its data
// but not the values, since a reader of the hash could test guesses at those.
func Fingerprint(doc *unstructured.Unstructured) (string, error) {
	hashed := doc.Object
	if data, _ := hashed["data"].(map[string]any); doc.GetKind() == "Secret" && doc.GetAPIVersion() == "v1" {
		hashed = maps.Clone(hashed)
		hashed["data"] = slices.Sorted(maps.Keys(data))
	}
	return Hash(hashed)
}

// DataHash hashes the data of a ConfigMap or Secret, salted with its name.
func DataHash(doc *unstructured.Unstructured) (string, error) {
	data := map[string]any{"name": doc.GetName()}
	for _, field := range []string{"data", "binaryData"} {
		if values, _ := doc.Object[field].(map[string]any); len(values) > 0 {
			data[field] = values
		}
	}
	return Hash(data)
}

// Sum is a quick hash of obj, for this process alone. It tells nil from an empty list.
func (c *Converter) Sum(seed maphash.Seed, obj runtime.Object) uint64 {
	if u, ok := obj.(runtime.Unstructured); ok {
		return sum(seed, u.UnstructuredContent())
	}
	return c.sumTyped(seed, reflect.ValueOf(obj))
}

func (c *Converter) sumTyped(seed maphash.Seed, v reflect.Value) (total uint64) {
	if v.IsZero() {
		return 0
	}
	switch v.Kind() {
	case reflect.String:
		return maphash.String(seed, v.String())
	case reflect.Pointer, reflect.Interface:
		total = c.sumTyped(seed, v.Elem())
	case reflect.Slice:
		if isBytes(v) {
			return maphash.Bytes(seed, v.Bytes())
		}
		for i := range v.Len() {
			total = mix(seed, total, c.sumTyped(seed, v.Index(i)))
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			total += mix(seed, c.sumTyped(seed, entry.Key()), c.sumTyped(seed, entry.Value()))
		}
	case reflect.Struct:
		if entry := value.TypeReflectEntryOf(v.Type()); entry.CanConvertToUnstructured() {
			converted, _ := entry.ToUnstructured(v) // Of reports what has no JSON
			return sum(seed, converted)
		}
		for i, f := range c.fieldsOf(v.Type()) {
			if field := v.Field(i); f.name != "-" && !field.IsZero() {
				total += mix(seed, uint64(i), c.sumTyped(seed, field))
			}
		}
	default:
		return sum(seed, new(conversion).scalar(v))
	}
	return total + 1
}

func mix(seed maphash.Seed, a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

func sum(seed maphash.Seed, v any) (total uint64) {
	switch v := v.(type) {
	case string:
		return maphash.String(seed, v)
	case []any:
		for _, item := range v {
			total = mix(seed, total, sum(seed, item))
		}
		if v != nil {
			return total + 1
		}
	case map[string]any:
		for name, field := range v {
			total += mix(seed, maphash.String(seed, name), sum(seed, field))
		}
		if v != nil {
			return total + 2
		}
	case int64, float64, bool:
		return maphash.Comparable(seed, v)
	}
	raw, _ := json.Marshal(v) // Of reports what has no JSON
	return maphash.Bytes(seed, raw) + 3
}
