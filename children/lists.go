package children

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// lists is what a document says of its lists, and our entry in managedFields does not.
type lists struct {
	kind     *kind
	manager  string
	empty    []intent.EmptyList
	order    fields.Order
	accepted []string // the IDs in the mark Lists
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
func (l lists) filled(v *store.Version) (found []fields.Deviation) {
	stored := l.contents(v)
	for _, list := range l.empty {
		entries := fields.Entries(v.GetManagedFields())
		if !list.Omitted {
			entries = entries.Without(l.manager)
		}
		found = append(found, entries.Filled(list.Path, stored)...)
	}
	return found
}

func (l lists) reordered(v *store.Version) []fields.Deviation { return l.order.Broken(l.contents(v)) }

// edited returns the paths of the deviations that are to be undone.
func (l lists) edited(found ...[]fields.Deviation) (paths []fieldpath.Path) {
	for _, list := range slices.Concat(found...) {
		if !slices.Contains(l.accepted, idOf(list)) {
			paths = append(paths, list.Path)
		}
	}
	return paths
}

func idOf(list fields.Deviation) string { return opaque(list.Path.String(), list.State) }

// holdSince returns the test of the versions after checked, or nil if they need none.
func (l lists) holdSince(checked *store.Version) func(*store.Version) bool {
	if len(l.empty) == 0 && len(l.order) == 0 {
		return nil
	}
	generation, version := checked.GetGeneration(), checked.GetResourceVersion()
	return func(v *store.Version) bool {
		return v.GetResourceVersion() == version || generation != 0 && v.GetGeneration() == generation || l.edited(l.filled(v), l.reordered(v)) == nil
	}
}

// accept leaves lists as they are, until someone changes them.
func (d *document) accept(found ...[]fields.Deviation) {
	for _, list := range slices.Concat(found...) {
		d.lists.accepted = append(d.lists.accepted, idOf(list))
	}
	slices.Sort(d.lists.accepted)
	d.lists.accepted = slices.Compact(d.lists.accepted)
	d.setMark(marks.Lists, strings.Join(d.lists.accepted, " "))
}

// acceptApplied accepts just the lists that our own apply has left, which are a webhook's
// or were accepted before.
func (d *document) acceptApplied() {
	d.lostField() // for the order
	d.lists.accepted = nil
	d.accept(d.lists.filled(d.child.live), d.lists.reordered(d.child.live))
}

// inherited reports whether the child's lists are from before our time, so that undoing
// them would be a write that nobody asked for. The release 6ccb1d5 left them alone. And whoever
// created or restored a workload owns what a webhook had once put there.
func (d *document) inherited() bool {
	scheme, live := d.child.applier.marks, d.child.live
	named := scheme.Get(live, marks.Child) != ""
	if d.isPod() || intent.PodTemplate(d.body.Object) != nil {
		return !named || d.child.entries().Applied(d.child.applier.manager) == nil
	}
	return !named && scheme.Get(live, marks.Fingerprint) != ""
}

func (d *document) isPod() bool { return d.child.key.Kind == schema.GroupKind{Kind: "Pod"} }

// editedList returns a list that another writer has filled or reordered, or nil.
func (d *document) editedList() fieldpath.Path {
	reordered := d.lists.reordered(d.child.live)
	for i, list := range reordered {
		// Of a Pod's lists only the gates can be reordered, and it has no generation before Kubernetes 1.33.
		asCreated := d.child.live.GetGeneration() == 1 || d.isPod() && list.Path.String() != ".spec.schedulingGates"
		if asCreated || d.inherited() {
			d.accept(reordered[i : i+1])
		}
	}
	if edited := d.lists.edited(d.lists.filled(d.child.live), reordered); edited != nil {
		return edited[0]
	}
	return nil
}
