package crdinstall

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
	"github.com/reconcilekit/reconcilekit/internal/document"
)

// maxFaults is how many faults one load reports.
const maxFaults = 20

// Load reads every .yaml, .yml and .json file in fsys and its folders, hidden
// ones aside. Other files, and documents of other kinds, are listed by
// [Set.Skipped]. Each other fault in the input is a [*ManifestError], and so is
// finding no CRD.
func Load(fsys fs.FS) (*Set, error) {
	if fsys == nil {
		return nil, errors.New("load CRDs: the file system is nil")
	}
	input := manifest.NewInput()
	input.AddFS(fsys, "")
	return setOf("file system", input)
}

// LoadPaths is [Load] for files and folders on disk. A file that is named here
// may have any extension.
func LoadPaths(paths ...string) (*Set, error) {
	if len(paths) == 0 {
		return nil, errors.New("load CRDs: no path given")
	}
	input := manifest.NewInput()
	for _, path := range paths {
		input.AddPath(path)
	}
	return setOf(strings.Join(paths, ", "), input)
}

// LoadReader is [Load] for one stream of YAML or JSON. Errors call it name.
func LoadReader(name string, r io.Reader) (*Set, error) {
	input := manifest.NewInput()
	input.AddReader(name, r)
	return setOf(name, input)
}

func setOf(name string, input *document.Input) (*Set, error) {
	found := manifest.Find(input)
	var errs []error
	for _, fault := range found.Faults[:min(len(found.Faults), maxFaults)] {
		errs = append(errs, manifestErrorf(fault.Origin, "%w", fault.Err))
	}
	if more := len(found.Faults) - maxFaults; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more faults", more))
	}
	switch {
	case len(errs) == 1:
		return nil, errs[0]
	case len(errs) > 0:
		return nil, errors.Join(errs...)
	case len(found.CRDs) > 0:
		return newSet(found.CRDs, found.Skipped)
	}
	var seen string
	if skipped := found.Skipped; len(skipped) > 0 {
		seen = " (skipped " + crd.Sample(skipped[:min(3, len(skipped))], len(skipped)) + ")"
	}
	return nil, manifestErrorf(document.Origin{File: name}, "no %s found%s; point at the files that hold the CRDs", crd.Kind, seen)
}
