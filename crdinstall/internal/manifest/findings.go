package manifest

import (
	"maps"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Findings is the input sorted into CRDs, other things and faults.
type Findings struct {
	CRDs    []*Manifest
	Skipped []string
	Faults  []Fault
}

// Parse parses the documents in parallel. The findings are in the input's order.
func (in *Input) Parse() Findings {
	if in.fault != nil {
		return Findings{Faults: []Fault{*in.fault}}
	}
	var aliasCost atomic.Int64
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	parsed := make([][][]document, len(in.files))
	for i, f := range in.files {
		parsed[i] = make([][]document, len(f.chunks))
		for j, c := range f.chunks {
			group.Go(func() error { parsed[i][j] = parse(c, &aliasCost); return nil })
		}
	}
	_ = group.Wait() // each document has its own error

	found := Findings{Skipped: in.skipped}
	for i, f := range in.files {
		at := Origin{File: f.name}
		for _, docs := range parsed[i] {
			for _, doc := range docs {
				at.Document, at.Line = at.Document+1, doc.line
				switch {
				case doc.otherKind != "":
					found.skip(at, doc.otherKind)
				case doc.err != nil:
					found.Faults = append(found.Faults, Fault{at, doc.err})
				default:
					found.add(at, doc.value)
				}
			}
		}
	}
	return found
}

func inCRDGroup(doc jsonvalue.Object) bool {
	return strings.HasPrefix(jsonvalue.AsString(doc["apiVersion"]), apiextensionsv1.GroupName+"/")
}

func (f *Findings) add(at Origin, value any) {
	doc := jsonvalue.AsObject(value)
	switch kind := jsonvalue.AsString(doc["kind"]); {
	case len(jsonvalue.AsList(value)) > 0:
		for _, item := range jsonvalue.AsList(value) {
			f.add(at, item)
		}
	case kind == crd.Kind+"List":
		// The server may leave the type off the items of a typed list.
		for _, item := range jsonvalue.AsList(doc["items"]) {
			typed := jsonvalue.Object{"apiVersion": doc["apiVersion"], "kind": crd.Kind}
			maps.Copy(typed, jsonvalue.AsObject(item))
			f.add(at, typed)
		}
	case kind == "List":
		f.add(at, doc["items"])
	case kind == crd.Kind || inCRDGroup(doc):
		if m, err := newManifest(at, doc); err != nil {
			f.Faults = append(f.Faults, Fault{at, err})
		} else {
			f.CRDs = append(f.CRDs, m)
		}
	default:
		f.skip(at, kind)
	}
}

// skip makes one entry of a run of list items that are alike.
func (f *Findings) skip(at Origin, kind string) {
	entry := at.String() + ": kind " + kind
	if kind == "" {
		entry = at.String() + ": no kind"
	}
	if len(f.Skipped) == 0 || f.Skipped[len(f.Skipped)-1] != entry {
		f.Skipped = append(f.Skipped, entry)
	}
}
