// Package document reads YAML and JSON files as people save them. An [Input]
// gathers the text, and [Input.Parse] returns the objects in it.
package document

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Origin is the place of a document in the input. Document and Line count from
// 1, and are 0 for a whole file.
type Origin struct {
	File           string
	Document, Line int
}

func (o Origin) String() string {
	switch {
	case o.Document == 0:
		return o.File
	case o.Line == 0:
		return fmt.Sprintf("%s, document %d", o.File, o.Document)
	}
	return fmt.Sprintf("%s, document %d (line %d)", o.File, o.Document, o.Line)
}

// Document is one value of the input, or the reason why there is none.
type Document struct {
	Origin Origin
	// Objects holds the value or, of a list, the items. What is no map is nil.
	Objects []Object
	Err     error
	// OtherKind is all that is kept of a document that [Input.Only] rules out.
	OtherKind string
}

// Place names the file and the document.
func (d Document) Place() string {
	return Origin{File: d.Origin.File, Document: d.Origin.Document}.String()
}

// Object is a JSON object.
type Object map[string]any

// Kind is "" if there is none.
func (o Object) Kind() string { s, _ := o["kind"].(string); return s }

// APIVersion is "" if there is none.
func (o Object) APIVersion() string { s, _ := o["apiVersion"].(string); return s }

func asObject(value any) Object { o, _ := value.(map[string]any); return o }

// appendObjects adds value or, if it is a list of any sort, its items.
func appendObjects(objects []Object, value any) []Object {
	obj := asObject(value)
	items, _ := value.([]any)
	itemKind, isList := strings.CutSuffix(obj.Kind(), "List")
	if field, ok := obj["items"]; ok && isList {
		items, _ = field.([]any)
	} else if len(items) == 0 {
		return append(objects, obj)
	}
	objects = slices.Grow(objects, len(items))
	for _, item := range items {
		if isList && itemKind != "" {
			// The server may leave the type off the items of a typed list.
			typed := map[string]any{"apiVersion": obj.APIVersion(), "kind": itemKind}
			maps.Copy(typed, asObject(item))
			item = typed
		}
		objects = appendObjects(objects, item)
	}
	return objects
}
