package children

import (
	"cmp"
	"errors"
	"strings"
)

var (
	// ErrInvalid is a mistake in the list, which no retry fixes.
	ErrInvalid = errors.New("invalid child")
	// ErrNameTaken means that an object which is not the owner's has the name of a
	// child. That object is not watched, so return the error to be retried.
	ErrNameTaken = errors.New("it exists and does not belong to this owner; delete it, or use another name")
	// ErrContested means that another writer keeps undoing a child, and that the
	// next repair has been put off. The owner is requeued when it is due.
	ErrContested = errors.New("another writer keeps changing it")
	// ErrTerminating means that [Applier.Delete] has deleted the children, and that
	// some have yet to go. The owner is requeued when one does.
	ErrTerminating = errors.New("waiting for children to go")
)

var errNotWatched = errors.New("its kind is optional, and is not watched yet; if that lasts, check the right to list and watch it")

// permanentError tells app.ResultOf that no retry helps.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func (permanentError) Permanent() bool { return true }

// waitingError tells package app that nothing is wrong.
type waitingError struct{ error }

func (e waitingError) Unwrap() error { return e.error }

func (waitingError) Waiting() bool { return true }

// isMistake reports whether the list asks for what the server will not do.
func isMistake(err error) bool {
	_, immutable := errors.AsType[*ImmutableError](err)
	return immutable || errors.Is(err, ErrInvalid)
}

// ImmutableError means that the server cannot change a child in place.
type ImmutableError struct {
	// Fields are the paths that the server named, such as "spec.selector". A webhook
	// may name none.
	Fields []string
	// Err is the server's refusal.
	Err error
}

func (e *ImmutableError) Error() string {
	return cmp.Or(strings.Join(e.Fields, ", "), "it") + " cannot be changed in place; undo the change, or delete the object so that it is created again (" + e.Err.Error() + ")"
}

func (e *ImmutableError) Unwrap() error { return e.Err }
