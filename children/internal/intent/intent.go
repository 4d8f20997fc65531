// Package intent turns a caller's object into the document that is applied.
package intent

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Document is what an object really sets.
type Document struct {
	*unstructured.Unstructured
	Empty []EmptyList
}

// Of returns a new document. It has no status, and none of the metadata that the
// server fills in.
func (c *Converter) Of(obj runtime.Object, kind schema.GroupVersionKind) (doc Document, err error) {
	conv := conversion{Converter: c}
	var fields any
	if u, ok := obj.(runtime.Unstructured); ok {
		fields = conv.untyped(u.UnstructuredContent())
	} else {
		fields = conv.typed(withoutManagedFields(obj))
	}
	if conv.err != nil {
		return doc, conv.err
	}
	doc = Document{&unstructured.Unstructured{}, conv.empty}
	doc.Object, _ = fields.(map[string]any)
	doc.SetGroupVersionKind(kind)
	delete(doc.Object, "status")
	metadata, _ := doc.Object["metadata"].(map[string]any)
	maps.DeleteFunc(metadata, func(field string, _ any) bool {
		return field != "name" && field != "labels" && field != "annotations" && field != "finalizers" && field != "ownerReferences"
	})
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedStringMap(metadata, field); err != nil {
			return doc, errors.New("each value in metadata." + field + " must be a string")
		}
	}
	if kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		err = foldStringData(doc.Object)
	}
	return doc, err
}

// Contents returns the fields of a stored object, which must not be modified. It
// may leave out managedFields, which cost as much to convert as all the rest.
func Contents(obj runtime.Object) (map[string]any, error) {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent(), nil
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(withoutManagedFields(obj).Interface())
}

func withoutManagedFields(obj runtime.Object) reflect.Value {
	if meta, ok := obj.(metav1.Object); !ok || meta.GetManagedFields() == nil {
		return reflect.ValueOf(obj)
	}
	shallow := reflect.New(reflect.TypeOf(obj).Elem())
	shallow.Elem().Set(reflect.ValueOf(obj).Elem())
	shallow.Interface().(metav1.Object).SetManagedFields(nil)
	return shallow
}

// Decode copies v through JSON, so that a Go int becomes an int64.
func Decode[T any](v T) (*unstructured.Unstructured, error) {
	raw, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	doc := &unstructured.Unstructured{}
	return doc, utiljson.Unmarshal(raw, &doc.Object)
}

// foldStringData does what the server would. Applied as it is, stringData hides
// edits to the data, and a key that is dropped from it stays.
func foldStringData(secret map[string]any) error {
	text, _, err := unstructured.NestedStringMap(secret, "stringData")
	if err != nil {
		return errors.New("each value in stringData must be a string") // err would show the value
	}
	delete(secret, "stringData")
	for key, value := range text {
		if unstructured.SetNestedField(secret, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) != nil {
			return errors.New("data must be a map")
		}
	}
	return nil
}

// Body returns the body of an apply. The server reads it as YAML, which refuses
// or changes some characters that JSON need not escape.
func Body(doc *unstructured.Unstructured) ([]byte, error) {
	raw, err := json.Marshal(doc.Object)
	unsafe := func(r rune) bool { return 0x7f <= r && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff }
	var body []byte
	for i := bytes.IndexFunc(raw, unsafe); i >= 0; i = bytes.IndexFunc(raw, unsafe) {
		r, size := utf8.DecodeRune(raw[i:])
		body, raw = fmt.Appendf(append(body, raw[:i]...), `\u%04x`, r), raw[i+size:]
	}
	return append(body, raw...), err
}

// PodTemplate returns the Pod template in the contents of a workload, or nil.
func PodTemplate(workload map[string]any) map[string]any {
	for _, path := range [][]string{{"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}} {
		field, _, _ := unstructured.NestedFieldNoCopy(workload, path...)
		if template, ok := field.(map[string]any); ok {
			return template
		}
	}
	return nil
}

// Remove deletes a field, and each map that this leaves empty.
func Remove(doc map[string]any, path []string) {
	if len(path) > 1 {
		inner, _ := doc[path[0]].(map[string]any)
		if len(inner) == 0 {
			return
		}
		if Remove(inner, path[1:]); len(inner) > 0 {
			return
		}
	}
	delete(doc, path[0])
}
