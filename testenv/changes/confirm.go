package changes

import (
	"context"
	"fmt"
	"slices"
)

// screen plays trials, and then confirms what they show. It first tries one change for
// each finding. Where that was a false alarm, it tries all that showed the same.
func (s *sweep) screen(ctx context.Context, trials []*trial) error {
	err := s.play(ctx, trials, false)
	for first := true; err == nil; first = false {
		again := s.suspects(first)
		if len(again) == 0 {
			return nil
		}
		s.opts.progress(fmt.Sprintf("confirming what %d of the changes showed", len(again)))
		wasSlow := s.slow
		err = s.play(ctx, again, true)
		if err == nil && s.slow != wasSlow { // What seemed right may have been unfinished too.
			s.opts.progress(s.manner())
			err = s.play(ctx, slices.DeleteFunc(slices.Clone(s.trials), func(t *trial) bool { return !t.played || t.sure }), false)
		}
	}
	return err
}

// suspects returns the trials to play again alone. Those include the ones with a random
// value that the sample lacks, since it may be a hash of the lane's namespace.
func (s *sweep) suspects(onlyOneOfEach bool) (again []*trial) {
	findings, _ := s.findings()
	findings = slices.DeleteFunc(findings, s.confirmed)
	explained := s.random.Clone()
	for _, t := range s.trials {
		shows := len(t.sightings) > 0 && slices.ContainsFunc(findings, func(f Finding) bool {
			return f.Change == t.name || (!onlyOneOfEach && slices.Contains(f.Also, t.name))
		})
		if t.sure || (!shows && t.doubt == nil && explained.HasAll(t.random...)) {
			continue
		}
		again = append(again, t)
		if onlyOneOfEach {
			explained.Insert(t.random...)
		}
	}
	return again
}

// confirmed reports whether a finding comes from a trial that is sure.
func (s *sweep) confirmed(f Finding) bool {
	return slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.sure && t.name == f.Change && slices.ContainsFunc(t.sightings, func(seen sighting) bool { return seen.when == f.When })
	})
}
