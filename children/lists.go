package children

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// lists is what a document says of its lists, and our entry in managedFields does not.
type lists struct {
	kind    *kind
	manager string
	empty   []intent.EmptyList
	order   fields.Order
}

// emptyLists returns those of doc that are to stay empty.
func emptyLists(doc intent.Document, it *item) []intent.EmptyList {
	_, aggregated, _ := unstructured.NestedFieldNoCopy(doc.Object, "aggregationRule")
	return slices.DeleteFunc(doc.Empty, func(list intent.EmptyList) bool {
		var names []string
		for _, element := range list.Path {
			if element.FieldName != nil {
				names = append(names, *element.FieldName)
			}
		}
		return list.Path[len(list.Path)-1].FieldName == nil || names[0] == "metadata" || names[0] == "status" || it.handsOver(names...) ||
			aggregated && names[0] == "rules" // Kubernetes fills those of such a ClusterRole
	})
}

func (l lists) contents(v *store.Version) func() map[string]any {
	return sync.OnceValue(func() map[string]any {
		doc, err := l.kind.converter.Of(v.Object, l.kind.gvk)
		if err != nil { // it came from the server
			return nil
		}
		return doc.Object
	})
}

// omitted has only the empty lists that an apply does not send.
func (l lists) omitted() lists {
	l.empty = slices.DeleteFunc(slices.Clone(l.empty), func(list intent.EmptyList) bool { return !list.Omitted })
	return l
}

// filled returns the lists that should be empty and are not. One that the document
// omits may be ours by now, since we take it in order to remove it.
func (l lists) filled(v *store.Version) (paths []fieldpath.Path) {
	if len(l.empty) == 0 {
		return nil
	}
	stored := l.contents(v)
	for _, list := range l.empty {
		entries := fields.Entries(v.GetManagedFields())
		if !list.Omitted {
			entries = entries.Without(l.manager)
		}
		if path := entries.Filled(list.Path, stored); path != nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// reordered returns a list that has our items in another order, or nil.
func (l lists) reordered(v *store.Version) fieldpath.Path {
	if len(l.order) == 0 || v.GetGeneration() == 1 { // it is as it was created
		return nil
	}
	return l.order.Broken(l.contents(v))
}

// holdSince returns the test of the versions after checked, or nil if they need none.
func (l lists) holdSince(checked *store.Version) func(*store.Version) bool {
	if len(l.empty) == 0 && len(l.order) == 0 {
		return nil
	}
	generation, version := checked.GetGeneration(), checked.GetResourceVersion()
	return func(v *store.Version) bool {
		return v.GetResourceVersion() == version || generation != 0 && v.GetGeneration() == generation || l.filled(v) == nil && l.reordered(v) == nil
	}
}
