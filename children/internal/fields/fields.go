// Package fields reads and rewrites managedFields. It does no I/O, and needs no
// schema.
package fields

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// Entries are the managedFields of an object.
type Entries []metav1.ManagedFieldsEntry

func isApplied(e metav1.ManagedFieldsEntry, manager string) bool {
	return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// Has reports whether manager has written the object, other than its status.
func (es Entries) Has(manager string) bool {
	return slices.ContainsFunc(es, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && e.Subresource == "" })
}

// Applied returns the fields that manager has applied and still owns, or nil.
func (es Entries) Applied(manager string) *metav1.FieldsV1 {
	for _, e := range es {
		if isApplied(e, manager) {
			return e.FieldsV1
		}
	}
	return nil
}

// Owns reports whether manager owns the field at path, or one inside it.
func (es Entries) Owns(manager string, path ...string) bool {
	return slices.ContainsFunc(es, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && touches(e, PathOf(path)) })
}

// OwnedByAny is Owns for any manager.
func (es Entries) OwnedByAny(path ...string) bool {
	return slices.ContainsFunc(es, func(e metav1.ManagedFieldsEntry) bool { return touches(e, PathOf(path)) })
}

// WritersSince names those who own something at path and have written after a time, and says when.
func (es Entries) WritersSince(since metav1.Time, path ...string) (writers []string) {
	for _, e := range es {
		if since.Before(e.Time) && touches(e, PathOf(path)) {
			writers = append(writers, fmt.Sprint(e.Manager, "@", e.Time.Unix()))
		}
	}
	slices.Sort(writers)
	return writers
}

// PathOf returns the path through the fields of those names.
func PathOf(names []string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i, name := range names {
		path[i] = fieldpath.FieldNameElement(name)
	}
	return path
}

// mentions is a quick test that rules out most entries before they are parsed.
func mentions(e metav1.ManagedFieldsEntry, name string) bool {
	field, _ := json.Marshal("f:" + name) // a string has JSON
	return e.FieldsV1 != nil && (len(field) > len(name)+4 || strings.Contains(e.FieldsV1.GetRawString(), string(field)))
}

func touches(e metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
	set := fieldowner.Parse(e.FieldsV1)
	return set.Has(path) || !below(set, path).Empty()
}

func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set
}

// Rival names the other manager that owns the field at path or else, since a
// removal leaves no owner, the one that wrote last. It may be empty.
func (es Entries) Rival(manager string, path fieldpath.Path) string {
	var last metav1.ManagedFieldsEntry
	for _, e := range es {
		if e.Manager == manager || e.Subresource == "status" {
			continue
		}
		if len(path) > 0 && touches(e, path) {
			return e.Manager
		}
		if last.Time == nil || last.Time.Before(e.Time) {
			last = e
		}
	}
	return last.Manager
}
