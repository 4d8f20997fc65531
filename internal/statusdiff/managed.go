package statusdiff

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// managed is what managedFields tell of a status: which of its fields are
// stored, and the keys of each list whose schema declares some. Most saves ask
// for neither, so the entries are parsed when one does.
type managed struct {
	unparsed []metav1.ManagedFieldsEntry
	fields   map[string][]string // the keys, by path; nil for what is no keyed list
}

func (m *managed) add(entries []metav1.ManagedFieldsEntry) {
	for _, e := range entries {
		if e.Subresource == "status" {
			m.unparsed = append(m.unparsed, e)
		}
	}
}

// lookup reports whether a manager owns something at or below path in the status.
func (m *managed) lookup(path []string) (listKeys []string, owned bool) {
	if m.fields == nil {
		m.fields = map[string][]string{}
	}
	for _, e := range m.unparsed {
		fieldowner.Parse(e.FieldsV1).Iterate(m.note)
	}
	m.unparsed = nil
	listKeys, owned = m.fields[strings.Join(append([]string{"", "status"}, path...), "\x00")]
	return listKeys, owned
}

func (m *managed) note(path fieldpath.Path) {
	at := ""
	for _, step := range path {
		name := anyItem
		if step.FieldName != nil {
			name = *step.FieldName
		}
		if step.Key != nil && len(*step.Key) > len(m.fields[at]) { // an item may lack a key that is optional
			m.fields[at] = nil
			for _, key := range *step.Key {
				m.fields[at] = append(m.fields[at], key.Name)
			}
		}
		at += "\x00" + name
		if _, ok := m.fields[at]; !ok {
			m.fields[at] = nil
		}
	}
}
