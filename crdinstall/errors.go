package crdinstall

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/internal/document"
)

var (
	// ErrStoredVersion means that a manifest drops a version in which objects
	// may still be stored. [Options.Migrate] is the remedy.
	ErrStoredVersion = errors.New("a stored version would be dropped")
	// ErrLossyVersion means that an upgrade adds a field which a served version
	// lacks, so that each write through that version would erase it.
	ErrLossyVersion = errors.New("a served version would erase a new field")
	// ErrUnwritable means that stricter validation would refuse every write to an
	// object, even the removal of its finalizers.
	ErrUnwritable = errors.New("an object could no longer have its finalizers removed")
	// ErrNotUpgraded means that a CRD is left alone, as for [Yielded] or
	// [Suspended], although it lacks a version or a field of the manifest. A CRD
	// of a higher [Options.Release] never gives it.
	ErrNotUpgraded = errors.New("not upgraded, and lacks a version or a field of the manifest")
	// ErrForbidden means that the caller lacks a right that removing a version needs.
	ErrForbidden = cluster.ErrForbidden
	// ErrUninspectable means that a change depends on the live objects, and
	// they are forbidden to the caller or not served.
	ErrUninspectable = cluster.ErrUninspectable
	// ErrNameConflict means that another resource of the group holds a kind,
	// plural, singular or short name that a manifest asks for.
	ErrNameConflict = cluster.ErrNameConflict
	// ErrTerminating means that a CRD's deletion did not finish in time.
	ErrTerminating = cluster.ErrTerminating
	// ErrHasInstances means that deleting a CRD would delete objects.
	ErrHasInstances = errors.New("instances exist")
)

// ManifestError is input that cannot be installed, whether the loader or the
// API server found the fault.
type ManifestError struct {
	// File is the path, or the name given to [LoadReader].
	File string
	// Document counts the file's non-empty documents from 1, and Line is where
	// that one starts. Both are 0 if the fault is in no single document.
	Document, Line int
	// Err says what is wrong and what to do.
	Err error
}

func (e *ManifestError) Error() string {
	return fmt.Sprintf("%s: %v", document.Origin{File: e.File, Document: e.Document, Line: e.Line}, e.Err)
}

func (e *ManifestError) Unwrap() error { return e.Err }

func manifestErrorf(at document.Origin, format string, args ...any) error {
	return &ManifestError{File: at.File, Document: at.Document, Line: at.Line, Err: fmt.Errorf(format, args...)}
}

// DataLossError means that a new schema would prune, or change the type of,
// fields that live objects use.
type DataLossError struct {
	// Fields is sorted by path, and holds at most 100.
	Fields []FieldUse
}

// FieldUse is a field and the objects that use it.
type FieldUse struct {
	// Path is like "spec.ports[*].name".
	Path string
	// Retyped is true if the field stays, with a type that its values do not have.
	Retyped bool
	// Count is the number of objects, and Objects names the first five.
	Count   int
	Objects []string
}

func (e *DataLossError) Error() string {
	uses := make([]string, len(e.Fields))
	for i, f := range e.Fields {
		fate := "would be pruned"
		if f.Retyped {
			fate = "would change type"
		}
		uses[i] = fmt.Sprintf("%s %s and is used by %s", f.Path, fate, crd.Sample(f.Objects, f.Count))
	}
	return "stored data would be lost: " + strings.Join(uses, "; ") +
		"; change those objects or keep the field, or accept the loss with Force (--force)"
}
