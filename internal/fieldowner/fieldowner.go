// Package fieldowner reads managedFields.
package fieldowner

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Parse returns the fields of an entry. One that cannot be read owns nothing.
func Parse(fields *metav1.FieldsV1) *fieldpath.Set {
	set := fieldpath.NewSet()
	if fields == nil || set.FromJSON(fields.GetRawReader()) != nil {
		return fieldpath.NewSet()
	}
	return set
}

// Of returns the field managers of each owned path, such as "spec.versions" or
// "metadata.labels.example.com/name".
func Of(entries []metav1.ManagedFieldsEntry) map[string][]string {
	owners := map[string][]string{}
	for _, entry := range entries {
		Parse(entry.FieldsV1).Iterate(func(p fieldpath.Path) {
			path := strings.TrimPrefix(p.String(), ".")
			owners[path] = append(owners[path], entry.Manager)
		})
	}
	return owners
}
