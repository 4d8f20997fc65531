package fields

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// An apply removes each field that its manager alone had applied and no longer
// sets. The methods here move fields in and out of that set. None modifies es.

// TakeOver makes manager the applier of what the names wrote with Create and
// Update, apart from one annotation.
func (es Entries) TakeOver(manager string, names []string, except string) (Entries, error) {
	es = es.edit(func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) *fieldpath.Set {
		if !slices.Contains(names, e.Manager) {
			return set
		}
		return set.Difference(fieldpath.NewSet(PathOf([]string{"metadata", "annotations", except})))
	})
	obj := (&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: es}}).DeepCopy()
	err := csaupgrade.UpgradeManagedFields(obj, sets.New(names...), manager)
	return obj.ManagedFields, err
}

// Unshare takes the fields that manager applied, or that doc sets, from each
// writer that owns the annotation. That is one of our marks, so the writer only
// copied them from us, as a restore does or a reset of managedFields.
func (es Entries) Unshare(manager, annotation string, doc map[string]any) Entries {
	mark := PathOf([]string{"metadata", "annotations", annotation})
	return es.edit(func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) *fieldpath.Set {
		if e.Manager == manager || e.Operation != metav1.ManagedFieldsOperationUpdate || !set.Has(mark) {
			return set
		}
		theirs := fieldpath.NewSet()
		for path := range set.Difference(fieldowner.Parse(es.Applied(manager))).All() {
			if lookUp(doc, path) == nil {
				theirs.Insert(path)
			}
		}
		return theirs
	})
}

// Take makes manager the only applier of the fields, and of all inside them.
func (es Entries) Take(manager, apiVersion string, fields *fieldpath.Set) Entries {
	if es.Applied(manager) == nil {
		es = append(slices.Clone(es), metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion, FieldsType: "FieldsV1",
		})
	}
	return es.edit(func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) *fieldpath.Set {
		if isApplied(e, manager) {
			return set.Union(fields)
		}
		return set.RecursiveDifference(fields)
	})
}

// KeepDefaults makes manager give up the fields that doc does not set and that
// its apply, which turned stored into applied, has given another default. They
// were defaults themselves: a Create owns those too.
func (es Entries) KeepDefaults(manager string, doc, stored, applied map[string]any) Entries {
	return es.edit(func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) *fieldpath.Set {
		if !isApplied(e, manager) {
			return set
		}
		defaults := fieldpath.NewSet()
		for path := range set.Leaves().All() {
			if now := lookUp(applied, path); now != nil && lookUp(doc, path) == nil && !reflect.DeepEqual(now, lookUp(stored, path)) {
				defaults.Insert(path)
			}
		}
		return set.Difference(defaults)
	})
}

// Equal reports whether the same managers own the same fields.
func (es Entries) Equal(other Entries) bool {
	return slices.EqualFunc(es, other, func(a, b metav1.ManagedFieldsEntry) bool {
		return a.Manager == b.Manager && a.Operation == b.Operation && fieldowner.Parse(a.FieldsV1).Equals(fieldowner.Parse(b.FieldsV1))
	})
}

func (es Entries) edit(change func(metav1.ManagedFieldsEntry, *fieldpath.Set) *fieldpath.Set) (edited Entries) {
	for _, e := range es {
		set := fieldowner.Parse(e.FieldsV1)
		if changed := change(e, set); changed != set {
			if changed.Empty() {
				continue
			}
			raw, _ := changed.ToJSON() // its keys came from JSON
			e.FieldsV1 = metav1.NewFieldsV1(string(raw))
		}
		edited = append(edited, e)
	}
	return edited
}
