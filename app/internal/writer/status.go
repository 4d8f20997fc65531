package writer

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/write"
	"github.com/reconcilekit/reconcilekit/status"
)

// partlySaved reports a save of which the server took what it could.
func partlySaved(err error) bool {
	return errors.Is(err, status.ErrPruned) || errors.Is(err, status.ErrRejected) || errors.Is(err, status.ErrListChanged) ||
		errors.Is(err, write.ErrRewritten)
}

// change is a change of status that the server does not have.
type change[T client.Object] struct {
	// before has each status that the server may have. There are several after a
	// write whose result was unknown or partial.
	before []T
	after  T
}

// save makes the change through write, which is status.Save.
func (c change[T]) save(write func(before, after T) error) (refused error) {
	for _, before := range c.before {
		err := write(before, c.after)
		if partlySaved(err) {
			refused = err
		} else if err != nil {
			return err
		}
	}
	return refused
}

// replay makes the change to the status of obj, in memory.
func (c change[T]) replay(obj T) error {
	for _, before := range c.before {
		err := statusdiff.Replay(before, c.after, obj)
		if err != nil {
			return err
		}
	}
	return nil
}

// remainder returns the part of the change that live lacks. Keeping all of it would
// undo what others write to the rest later.
func (c change[T]) remainder(live T) change[T] {
	wanted := clone(live)
	err := c.replay(wanted)
	if err != nil {
		return c
	}
	return change[T]{[]T{live}, wanted}
}

// stored follows the server's status through the saves of one reconcile.
type stored[T client.Object] struct {
	read      T
	saved     T
	partial   bool // the server took only a part of saved
	uncertain *T   // its save failed, and the server may have it all the same
}

// has reports whether the server is known to have the status of obj.
func (s *stored[T]) has(obj T) bool {
	return !s.partial && s.uncertain == nil && statusdiff.Identical(s.saved, obj)
}

// changeTo returns the change that gives the server the status of obj.
func (s *stored[T]) changeTo(obj T) change[T] {
	c := change[T]{[]T{s.saved}, obj}
	if s.uncertain != nil {
		c.before = append(c.before, *s.uncertain)
	}
	if s.partial {
		c.before = append(c.before, s.read)
	}
	return c
}

// save saves the status of snapshot. An earlier save with an unknown result is repeated
// first, so that at most one is uncertain.
func (s *stored[T]) save(snapshot T, write func(change[T]) error) error {
	if earlier := s.uncertain; earlier != nil {
		s.uncertain = nil
		err := s.save(*earlier, write)
		if s.uncertain != nil {
			return err
		}
	}
	err := write(s.changeTo(snapshot))
	if err == nil || partlySaved(err) {
		s.saved, s.partial = snapshot, err != nil
	} else {
		s.uncertain = &snapshot
	}
	return err
}
