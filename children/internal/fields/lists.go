package fields

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// Two edits of a list take no field from us: a change of its order, and the filling
// of one that is empty.

// Order has our items, in our order, of each list that is merged by key.
type Order []orderedList

type orderedList struct {
	path  fieldpath.Path
	items []fieldpath.PathElement
}

// Deviation is a stored list that is not as a document has it.
type Deviation struct {
	Path fieldpath.Path
	// State differs for each way in which the list can deviate. Its hash is stored in clusters.
	State string
}

// Broken returns the stored lists that have our items in another order.
func (o Order) Broken(stored func() map[string]any) (broken []Deviation) {
	for _, list := range o {
		items, _ := lookUp(stored(), list.path).([]any)
		var order []int
		for _, item := range items {
			if at := slices.IndexFunc(list.items, func(element fieldpath.PathElement) bool { return matches(element, item) }); at >= 0 && !slices.Contains(order, at) {
				order = append(order, at)
			}
		}
		if !slices.IsSorted(order) {
			broken = append(broken, Deviation{list.path, fmt.Sprint(order)})
		}
	}
	return broken
}

// Filled returns the stored list at path if someone has put items into it
// and owns it whole. In a list that is merged by key, each item is a field of its own
// instead. What a default or a webhook has put there has no owner. Path names the
// items on its way by their values.
func (es Entries) Filled(path fieldpath.Path, stored func() map[string]any) []Deviation {
	var filled fieldpath.Path
	name := *path[len(path)-1].FieldName
	for _, e := range es {
		if e.Subresource != "" || !mentions(e, name) {
			continue
		}
		set := fieldowner.Parse(e.FieldsV1)
		keyed := resolve(set, path)
		if keyed != nil && !below(set, keyed).Empty() {
			return nil
		}
		if set.Has(keyed) {
			filled = keyed
		}
	}
	if filled == nil {
		return nil
	}
	if items, _ := lookUp(stored(), filled).([]any); len(items) > 0 {
		return []Deviation{{filled, fmt.Sprint(items)}}
	}
	return nil
}

// resolve returns path with the keys that set has for its items, or nil.
func resolve(set *fieldpath.Set, path fieldpath.Path) fieldpath.Path {
	path = path.Copy()
	for i, element := range path {
		if element.Value != nil {
			keys := slices.Collect(set.Children.All())
			at := slices.IndexFunc(keys, func(key fieldpath.PathElement) bool { return matches(key, (*element.Value).Unstructured()) })
			if at < 0 {
				return nil
			}
			path[i] = keys[at]
		}
		set = set.WithPrefix(path[i])
	}
	return path
}

// Without leaves out the entries of manager.
func (es Entries) Without(manager string) Entries {
	return slices.DeleteFunc(slices.Clone(es), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager })
}
