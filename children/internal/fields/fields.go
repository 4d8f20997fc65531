// Package fields reads and rewrites managedFields. It does no I/O, and needs no
// schema.
package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// Entries are the managedFields of an object.
type Entries []metav1.ManagedFieldsEntry

func isApplied(e metav1.ManagedFieldsEntry, manager string) bool {
	return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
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
	elements := make(fieldpath.Path, len(path))
	for i, name := range path {
		elements[i] = fieldpath.FieldNameElement(name)
	}
	return slices.ContainsFunc(es, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && touches(e, elements) })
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

// Claim returns the entries with which the next apply by manager removes the
// fields that it no longer sets, and whether they differ from es.
//
// What the operator wrote with Create and Update, under one of its names, becomes
// applied. With exclusive, manager also becomes the only owner of the fields that
// it shares with another's Create or Update, as it does after an adoption, a
// restore from a backup, or a reset of managedFields.
func (es Entries) Claim(manager string, names []string, exclusive bool) (Entries, bool, error) {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: es}}
	obj = obj.DeepCopy()
	if err := csaupgrade.UpgradeManagedFields(obj, sets.New(names...), manager); err != nil {
		return nil, false, err
	}
	var claimed Entries
	for _, e := range obj.ManagedFields {
		if exclusive && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == "" {
			theirs := fieldowner.Parse(e.FieldsV1)
			rest := theirs.Difference(fieldowner.Parse(Entries(obj.ManagedFields).Applied(manager)))
			if rest.Empty() {
				continue
			}
			if !rest.Equals(theirs) {
				raw, err := rest.ToJSON()
				if err != nil {
					return nil, false, err
				}
				e.FieldsV1 = metav1.NewFieldsV1(string(raw))
			}
		}
		claimed = append(claimed, e)
	}
	same := slices.EqualFunc(es, claimed, func(a, b metav1.ManagedFieldsEntry) bool {
		return a.Manager == b.Manager && a.Operation == b.Operation && (a.FieldsV1 == nil || a.FieldsV1.Equal(*b.FieldsV1))
	})
	return claimed, !same, nil
}
