// Package draft keeps track of what the server does not yet have of an object's
// status. Its caller makes the requests.
package draft

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/status"
)

// PartlySaved reports a save of which the CRD took what it could.
func PartlySaved(err error) bool {
	return errors.Is(err, status.ErrPruned) || errors.Is(err, status.ErrRejected)
}

// Change is a change of status that the server does not have.
type Change[T client.Object] struct {
	// Before has each status that the server may have. There are several after a
	// write whose result was unknown or partial.
	Before []T
	After  T
}

// Save makes the change through save, which is status.Save.
func (c Change[T]) Save(save func(before, after T) error) error {
	var refused error
	for _, before := range c.Before {
		if err := save(before, c.After); PartlySaved(err) {
			refused = err
		} else if err != nil {
			return err
		}
	}
	return refused
}

// Replay makes the change to the status of obj, in memory.
func (c Change[T]) Replay(obj T) error {
	for _, before := range c.Before {
		if err := statusdiff.Replay(before, c.After, obj); err != nil {
			return err
		}
	}
	return nil
}

// Remainder returns the part of the change that stored lacks. Holding on to all
// of it would undo what others write to the rest later.
func (c Change[T]) Remainder(stored T) Change[T] {
	wanted := stored.DeepCopyObject().(T)
	if c.Replay(wanted) != nil {
		return c
	}
	return Change[T]{[]T{stored}, wanted}
}

// Status follows the saves of one reconcile. It is not safe for concurrent use.
type Status[T client.Object] struct {
	read      T
	saved     T
	partial   bool // the server took only a part of saved
	uncertain *T   // its save failed, and the server may have it all the same
}

// From starts at the status of an object as it was read.
func From[T client.Object](read T) Status[T] { return Status[T]{read: read, saved: read} }

// Saved returns an object with the status that the server has, unless that is in doubt.
func (s *Status[T]) Saved() (T, bool) { return s.saved, !s.partial && s.uncertain == nil }

// Has reports whether the server is known to have the status of obj.
func (s *Status[T]) Has(obj T) bool {
	saved, known := s.Saved()
	return known && statusdiff.Identical(saved, obj)
}

// ChangeTo returns the change that gives the server the status of obj.
func (s *Status[T]) ChangeTo(obj T) Change[T] {
	change := Change[T]{[]T{s.saved}, obj}
	if s.uncertain != nil {
		change.Before = append(change.Before, *s.uncertain)
	}
	if s.partial {
		change.Before = append(change.Before, s.read)
	}
	return change
}

// Save saves the status of snapshot, which must not change afterwards. An earlier
// save with an unknown result is repeated first, so that at most one is in doubt.
func (s *Status[T]) Save(snapshot T, save func(Change[T]) error) error {
	if earlier := s.uncertain; earlier != nil {
		s.uncertain = nil
		if err := s.Save(*earlier, save); s.uncertain != nil {
			return err
		}
	}
	err := save(s.ChangeTo(snapshot))
	if err == nil || PartlySaved(err) {
		s.saved, s.partial = snapshot, err != nil
	} else {
		s.uncertain = &snapshot
	}
	return err
}
