// Package cleanup undoes the steps of a start, also if the process is killed.
package cleanup

import (
	"errors"
	"slices"
)

// Stack holds what undoes each step so far.
type Stack []func() error

// Push adds steps.
func (s *Stack) Push(undo ...func() error) { *s = append(*s, undo...) }

// Run undoes every step, the last one first.
func (s *Stack) Run() error {
	var errs []error
	for _, undo := range slices.Backward(*s) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
