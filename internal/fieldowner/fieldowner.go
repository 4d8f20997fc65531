// Package fieldowner reads managedFields.
package fieldowner

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Of returns the field managers of each owned path, such as "spec.versions" or
// "metadata.labels.example.com/name". An entry that cannot be read owns nothing.
func Of(entries []metav1.ManagedFieldsEntry) map[string][]string {
	owners := map[string][]string{}
	for _, entry := range entries {
		var fields fieldpath.Set
		if entry.FieldsV1 == nil || fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		fields.Iterate(func(p fieldpath.Path) {
			path := strings.TrimPrefix(p.String(), ".")
			owners[path] = append(owners[path], entry.Manager)
		})
	}
	return owners
}
