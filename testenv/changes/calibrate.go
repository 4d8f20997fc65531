package changes

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// calibrate plays the samples, to learn how the operator can be swept.
func (s *sweep) calibrate(ctx context.Context) error {
	newLane := func() *lane { return &lane{from: s.subjects[0].Object} }
	s.sample = reference{newLane(), newLane()}
	waves, copies := [][]*lane{s.sample[:1], s.sample[1:]}, []*lane{newLane(), newLane()}
	if s.home != "" {
		waves = append(waves, copies)
	}
	err := s.each(ctx, waves, func(ctx context.Context, lanes []*lane) error {
		err := s.playWave(ctx, wave{s.cast, lanes, creating, func(p phase) bool { return p == creating }})
		if len(lanes) > 1 {
			return nil // Whatever went wrong, the lanes show that they cannot share a server.
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, l := range s.sample {
		created := l.ends[creating]
		if created.Snapshot == nil {
			s.trials = []*trial{{name: sampleName, verdict: verdict{sure: true, sightings: []sighting{{change: sampleName, when: "when the samples are created", symptoms: created.troubles}}}}}
			return errors.New("the operator crashes on the samples, so no change was played")
		}
		if !created.reacted() {
			return errNoReaction(s.stage.Patience)
		}
		s.slow = s.slow || created.late || !slices.ContainsFunc(created.log.Test, func(w runner.Write) bool { return w.Watched })
	}
	want, err := s.sample.expected()
	if err != nil {
		return err
	}
	s.random = sets.New(want.RandomPaths()...)
	// A name that is made of the namespace, or anything that two copies compete for, shows here.
	if !slices.ContainsFunc(copies, func(l *lane) bool {
		got := l.ends[creating]
		return got.Snapshot == nil || len(got.troubles) > len(s.sample.created().troubles) || len(s.differences(want, got.Snapshot)) > 0
	}) {
		s.width = waveWidth
	}
	var parent *trial
	if !s.trials[0].skipped {
		parent = s.trials[0]
	}
	s.broods.note(s.cast, parent, s.sample[0])
	s.opts.progress(s.manner())
	return nil
}
