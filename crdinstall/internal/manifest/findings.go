// Package manifest finds the CRDs among documents, and says what is wrong with them.
package manifest

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/internal/document"
)

// Findings is the input sorted into CRDs, other things and faults.
type Findings struct {
	CRDs    []*Manifest
	Skipped []string
	Faults  []document.Document
}

// NewInput returns an input in which only CRDs matter.
func NewInput() *document.Input { return &document.Input{Only: apiextensionsv1.Kind(crd.Kind)} }

// Find parses the input. The findings are in its order.
func Find(input *document.Input) Findings {
	f := Findings{Skipped: input.Skipped}
	for _, doc := range input.Parse() {
		if doc.OtherKind != "" {
			f.skip(doc.Origin, doc.OtherKind)
		}
		if doc.Err != nil {
			f.Faults = append(f.Faults, doc)
		}
		for _, obj := range doc.Objects {
			if obj.Kind() == crd.Kind+"List" { // it has no items
				continue
			}
			if obj.Kind() != crd.Kind && !strings.HasPrefix(obj.APIVersion(), apiextensionsv1.GroupName+"/") {
				f.skip(doc.Origin, obj.Kind())
			} else if m, err := newManifest(doc.Origin, obj); err != nil {
				f.Faults = append(f.Faults, document.Document{Origin: doc.Origin, Err: err})
			} else {
				f.CRDs = append(f.CRDs, m)
			}
		}
	}
	return f
}

// skip makes one entry of a run of list items that are alike.
func (f *Findings) skip(at document.Origin, kind string) {
	entry := at.String() + ": kind " + kind
	if kind == "" {
		entry = at.String() + ": no kind"
	}
	if len(f.Skipped) == 0 || f.Skipped[len(f.Skipped)-1] != entry {
		f.Skipped = append(f.Skipped, entry)
	}
}
