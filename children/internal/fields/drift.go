package fields

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// Drift returns the path of a field of doc that manager has lost, or nil. The
// server takes a field from its manager when another writer changes or removes
// it, but not when a default or a webhook does. If none is lost, it returns the
// order of doc's lists.
//
// Stored returns the object's contents. It is nil for a kind that has no free-form maps.
func (es Entries) Drift(manager string, doc map[string]any, stored func() map[string]any) (fieldpath.Path, Order) {
	// The server records no owner for what identifies the object.
	doc = maps.Clone(doc)
	delete(doc, "apiVersion")
	delete(doc, "kind")
	if metadata, ok := doc["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "name")
		delete(metadata, "namespace")
		maps.DeleteFunc(metadata, func(_ string, v any) bool { m, isMap := v.(map[string]any); return isMap && len(m) == 0 })
		if doc["metadata"] = metadata; len(metadata) == 0 {
			delete(doc, "metadata")
		}
	}
	w := &walk{entries: es, manager: manager, stored: stored}
	lost := w.fields(make(fieldpath.Path, 0, 16), fieldowner.Parse(es.Applied(manager)), doc)
	return lost, w.order
}

// walk compares a document with a set of fields. Each method returns the first
// lost path that it finds.
type walk struct {
	entries Entries
	manager string
	stored  func() map[string]any
	order   Order
}

func (w *walk) fields(path fieldpath.Path, owned *fieldpath.Set, doc map[string]any) fieldpath.Path {
	for name, field := range doc {
		if lost := w.value(append(path, fieldpath.FieldNameElement(name)), owned, field); lost != nil {
			return lost
		}
	}
	return nil
}

// value checks the last element of path, which parent should hold.
func (w *walk) value(path fieldpath.Path, parent *fieldpath.Set, v any) fieldpath.Path {
	last := path[len(path)-1]
	inner, hasInner := parent.Children.Get(last)
	object, isMap := v.(map[string]any)
	list, isList := v.([]any)
	switch {
	case hasInner && isMap:
		return w.fields(path, inner, object)
	case hasInner && isList:
		return w.items(path, inner, list)
	case parent.Members.Has(last):
		if len(object) > 0 && last.FieldName != nil && w.emptied(path, object) {
			return path
		}
		return nil
	case isList && len(list) == 0:
		return nil // see Filled
	case len(object) > 0 && last.FieldName != nil:
		return w.fields(path, fieldpath.NewSet(), object)
	}
	return path
}

// emptied tells a free-form map that has lost all our fields from an atomic map.
// The set shows both as a field with nothing inside.
func (w *walk) emptied(path fieldpath.Path, want map[string]any) bool {
	if w.stored == nil {
		return false
	}
	if slices.ContainsFunc(w.entries, func(e metav1.ManagedFieldsEntry) bool {
		return !isApplied(e, w.manager) && e.Subresource != "status" && !below(fieldowner.Parse(e.FieldsV1), path).Empty()
	}) {
		return true
	}
	have, found := lookUp(w.stored(), path).(map[string]any)
	for name := range want {
		if _, ok := have[name]; ok {
			return false
		}
	}
	return found
}

// lookUp returns the value at path, or nil.
func lookUp(doc map[string]any, path fieldpath.Path) any {
	var v any = doc
	for _, element := range path {
		object, _ := v.(map[string]any)
		list, _ := v.([]any)
		if element.FieldName != nil {
			v = object[*element.FieldName]
		} else if i := slices.IndexFunc(list, func(item any) bool { return matches(element, item) }); i >= 0 {
			v = list[i]
		} else {
			return nil
		}
	}
	return v
}

func (w *walk) items(path fieldpath.Path, owned *fieldpath.Set, list []any) fieldpath.Path {
	elements := slices.Collect(owned.Children.All())
	for element := range owned.Members.All() {
		if _, listed := owned.Children.Get(element); !listed {
			elements = append(elements, element)
		}
	}
	if len(elements) == 0 {
		return path
	}
	// A key holds defaults, such as a port's protocol, that the item may leave out.
	// Such an item gets an element that no complete item has.
	ours := make([]fieldpath.PathElement, len(list))
	var incomplete []int
	for i, item := range list {
		var complete bool
		if ours[i], complete = elementFor(item, elements[0]); !complete {
			incomplete = append(incomplete, i)
		}
	}
	for _, i := range incomplete {
		at := slices.IndexFunc(elements, func(e fieldpath.PathElement) bool { return matches(e, list[i]) && !slices.ContainsFunc(ours, e.Equals) })
		if at < 0 {
			return path
		}
		ours[i] = elements[at]
	}
	for i, item := range list {
		if lost := w.value(append(path, ours[i]), owned, item); lost != nil {
			return lost
		}
	}
	if len(list) > 1 && ours[0].Key != nil && *path[0].FieldName != "metadata" {
		w.order = append(w.order, orderedList{path.Copy(), ours})
	}
	return nil
}

// elementFor names item in the way that like names another item of its list.
func elementFor(item any, like fieldpath.PathElement) (element fieldpath.PathElement, complete bool) {
	if like.Key == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item)), true
	}
	object, _ := item.(map[string]any)
	var key []value.Field
	for _, field := range *like.Key {
		v, ok := object[field.Name]
		if !ok {
			return element, false
		}
		key = append(key, value.Field{Name: field.Name, Value: value.NewValueInterface(v)})
	}
	return fieldpath.KeyElement(key...), true
}

// matches reports whether item agrees with each part of the key that it sets.
func matches(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	object, _ := item.(map[string]any)
	return element.Key != nil && !slices.ContainsFunc(*element.Key, func(field value.Field) bool {
		v, ok := object[field.Name]
		return ok && !value.Equals(field.Value, value.NewValueInterface(v))
	})
}
