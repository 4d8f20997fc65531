package crdinstall

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrStoredVersion means that a manifest drops a version in which objects
	// may still be stored. [Options.Migrate] is the remedy.
	ErrStoredVersion = errors.New("a stored version would be dropped")
	// ErrUninspectable means that a change depends on the live objects, and
	// they are forbidden to the caller or not served.
	ErrUninspectable = errors.New("cannot inspect the live objects")
	// ErrNameConflict means that another resource of the group holds a kind,
	// plural, singular or short name that a manifest asks for.
	ErrNameConflict = errors.New("name conflict")
	// ErrTerminating means that a CRD's deletion did not finish in time.
	ErrTerminating = errors.New("still terminating")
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
	return fmt.Sprintf("%s: %v", origin{e.File, e.Document, e.Line}, e.Err)
}

func (e *ManifestError) Unwrap() error { return e.Err }

// origin is the place of a document in the input.
type origin struct {
	file           string
	document, line int
}

func (o origin) String() string {
	if o.document == 0 {
		return o.file
	}
	return fmt.Sprintf("%s, document %d (line %d)", o.file, o.document, o.line)
}

func (o origin) errorf(format string, args ...any) error {
	return &ManifestError{File: o.file, Document: o.document, Line: o.line, Err: fmt.Errorf(format, args...)}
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
		uses[i] = fmt.Sprintf("%s %s and is used by %s", f.Path, fate, sample(f.Objects, f.Count))
	}
	return "stored data would be lost: " + strings.Join(uses, "; ") +
		"; change those objects or keep the field, or accept the loss with Force (--force)"
}

// sample lists names, which are the first of total.
func sample(names []string, total int) string {
	if more := total - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
