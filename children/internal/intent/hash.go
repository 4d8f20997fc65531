package intent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Hash returns 128 bits of the SHA-256 of the JSON of doc. Hashes are stored in
// clusters: with another formula, an upgrade would rewrite every child and
// restart Pods.
func Hash(doc map[string]any) (string, error) {
	text, err := appendJSON(make([]byte, 0, 1024), doc)
	sum := sha256.Sum256(append(text, '\n'))
	return hex.EncodeToString(sum[:16]), err
}

// appendJSON writes what json.Marshal would, without its reflection.
func appendJSON(text []byte, v any) (_ []byte, err error) {
	switch v := v.(type) {
	case string:
		return appendString(text, v), nil
	case int64:
		return strconv.AppendInt(text, v, 10), nil
	case bool:
		return strconv.AppendBool(text, v), nil
	case []any:
		if len(v) == 0 {
			break
		}
		for i, item := range v {
			if text, err = appendJSON(append(text, "[,"[min(i, 1)]), item); err != nil {
				return nil, err
			}
		}
		return append(text, ']'), nil
	case map[string]any:
		if len(v) == 0 {
			break
		}
		names := make([]string, 0, 16)
		for name := range v {
			names = append(names, name)
		}
		slices.Sort(names)
		for i, name := range names {
			text = appendString(append(text, "{,"[min(i, 1)]), name)
			if text, err = appendJSON(append(text, ':'), v[name]); err != nil {
				return nil, err
			}
		}
		return append(text, '}'), nil
	}
	raw, err := json.Marshal(v)
	return append(text, raw...), err
}

func appendString(text []byte, s string) []byte {
	for _, b := range []byte(s) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' || b == '<' || b == '>' || b == '&' {
			quoted, _ := json.Marshal(s) // a string has JSON
			return append(text, quoted...)
		}
	}
	return append(append(append(text, '"'), s...), '"')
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

// Sum is a quick hash of the document and its empty lists, for this process alone.
func (d Document) Sum(seed maphash.Seed) uint64 {
	total := sum(seed, d.Object)
	for _, list := range d.Empty {
		var place uint64
		for _, element := range list.Path {
			if element.FieldName != nil {
				place = maphash.Comparable(seed, [2]uint64{place, maphash.String(seed, *element.FieldName)})
			} else {
				place += sum(seed, (*element.Value).Unstructured())
			}
		}
		total += place
	}
	return total
}

func sum(seed maphash.Seed, v any) (total uint64) {
	switch v := v.(type) {
	case string:
		return maphash.String(seed, v)
	case []any:
		for _, item := range v {
			total = maphash.Comparable(seed, [2]uint64{total, sum(seed, item)})
		}
		return total + 1
	case map[string]any:
		for name, field := range v {
			total += maphash.Comparable(seed, [2]uint64{maphash.String(seed, name), sum(seed, field)})
		}
		return total + 2
	case int64, float64, bool:
		return maphash.Comparable(seed, v)
	}
	raw, _ := json.Marshal(v) // Hash reports what has no JSON
	return maphash.Bytes(seed, raw) + 3
}
