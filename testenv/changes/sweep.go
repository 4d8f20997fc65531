package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
)

// batch is the number of changes whose snapshots are kept at a time.
const batch = 128

// sweep screens all changes quickly and many at a time. What that turns up counts only
// once it has been played again alone, with every wait.
type sweep struct {
	judge
	player
	opts Options

	trials []*trial
	report Report
	// partial means that changes were skipped or cut by a limit.
	partial bool
	broods  broods
	// updated is as in [grouping]. random has the paths that are so even within one namespace.
	updated, random sets.Set[string]
}

func newSweep(operator Operator, opts Options) *sweep {
	s := &sweep{opts: opts, broods: broods{}, updated: sets.New[string]()}
	s.stage, s.width, s.every.Interval = newStage(operator, opts), 1, 5*time.Second
	s.collects = cmp.Or(opts.Server.Controllers, testenv.AllControllers)&testenv.GarbageCollection != 0
	if opts.MaxTime > 0 {
		s.deadline = time.Now().Add(opts.MaxTime)
	}
	return s
}

// plan reads the samples, and picks the trials. It does not start the operator.
func (s *sweep) plan(ctx context.Context, samples []client.Object) (err error) {
	return s.stage.play(ctx, func(se *session) error {
		if s.cast, err = admit(ctx, se, samples); err != nil {
			return err
		}
		s.addPeers()
		all, unknown, err := s.planAll(s.opts.Values)
		if err != nil {
			return err
		}
		s.report.Planned = len(all)
		skips := func(t *trial) bool { return s.opts.Skip != nil && s.opts.Skip(t.name) }
		sample := &trial{name: sampleName, Change: plan.Change{From: s.subjects[0].Object}}
		sample.skipped = skips(sample)
		picked, left := limit(slices.DeleteFunc(all, skips), s.opts)
		s.trials, s.report.LeftOut = append([]*trial{sample}, picked...), append(left, unknown...)
		s.partial = sample.skipped || len(picked) < s.report.Planned
		s.opts.progress(fmt.Sprintf("planned %d changes, and picked %d of them", s.report.Planned, len(picked)))
		if sample.skipped && len(picked) == 0 {
			return errors.New("every change is skipped, and so is the sample")
		}
		return nil
	})
}

// admit reads the samples, and has the server judge them.
func admit(ctx context.Context, se *session, samples []client.Object) (*cast, error) {
	c, err := readCast(ctx, se, samples)
	if err == nil {
		err = c.prepare(ctx, se)
	}
	if err == nil {
		err = c.check(ctx, se)
	}
	if err != nil {
		return nil, errors.New(se.Secrets().Redact(err.Error()))
	}
	return c, nil
}

func (s *sweep) run(ctx context.Context) error {
	s.slots = make(chan struct{}, cmp.Or(s.opts.Parallel, s.stage.Servers.SizeFor(time.Hour)))
	if err := s.calibrate(ctx); err != nil {
		return err
	}
	s.trials = append(s.trials, s.broods.trials(ofSample)...)
	picked, done := s.trials, 0
	changes := len(slices.DeleteFunc(slices.Clone(picked), func(t *trial) bool { return !t.isChange() }))
	s.onPlayed = func(n int) {
		done += n
		if n > 0 {
			s.every.Do(func() { s.opts.progress(fmt.Sprintf("played %d of %d changes", min(done, changes), changes)) })
		}
	}
	for trials := range slices.Chunk(picked, batch) {
		if err := s.validate(ctx, trials); err != nil {
			return err
		}
		if err := s.screen(ctx, slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.omission != nil })); err != nil {
			return err
		}
	}
	losses := s.broods.trials(ofLargest)
	s.trials = append(s.trials, losses...)
	return s.screen(ctx, losses)
}

// validate has the server mend or refuse the specs of each change.
func (s *sweep) validate(ctx context.Context, trials []*trial) error {
	if s.overdue() {
		return nil
	}
	return s.stage.play(ctx, func(se *session) error {
		err := s.prepare(ctx, se)
		v := validator{s.cast, se, s.sample[0].secrets, map[specKey]error{{}: nil}}
		for _, t := range trials {
			if err == nil && t.isChange() {
				err = v.mend(ctx, t)
			}
		}
		return err
	})
}

// play gives each trial a verdict. Every spec is the start of two lanes, which show what is random.
func (s *sweep) play(ctx context.Context, trials []*trial, alone bool) error {
	var lanes []*lane
	own, references := map[*trial]*lane{}, map[specKey]reference{{}: s.sample}
	for _, t := range trials {
		own[t] = t.lane()
		if key := s.keyOf(t.subject, own[t].from); len(references[key]) < 2 {
			references[key] = append(references[key], own[t])
		}
	}
	for _, t := range trials {
		lanes = append(lanes, own[t])
		for _, doc := range []plan.Object{t.From, t.To} {
			for key := s.keyOf(t.subject, doc); t.isChange() && len(references[key]) < 2; {
				extra := &lane{subject: t.subject, from: doc}
				lanes, references[key] = append(lanes, extra), append(references[key], extra)
			}
		}
	}
	if err := s.playLanes(ctx, s.cast, lanes, alone); err != nil {
		return err
	}
	for _, t := range trials {
		var from, to reference
		if t.isChange() {
			from, to = references[s.keyOf(t.subject, t.From)], references[s.keyOf(t.subject, t.To)]
		}
		s.decide(t, own[t], from, to)
		t.sure = alone
		if alone || s.width == 1 {
			s.random.Insert(t.random...)
		}
		if t.played && t.isChange() {
			s.learnFrom(t, own[t], to)
		}
	}
	return nil
}

func (s *sweep) learnFrom(t *trial, own *lane, to reference) {
	for _, e := range []end{to.created(), own.ends[changing], own.ends[reverting]} {
		s.slow = s.slow || e.late
	}
	for _, w := range slices.Concat(own.ends[changing].log.Operator, own.ends[reverting].log.Operator) {
		if w.Changed && !w.Created {
			s.updated.Insert(w.Resource)
		}
		if w.Changed && w.Resource != s.subjects[t.subject].id.Resource {
			s.updated.Insert(anyChild)
		}
	}
	if to.complete() {
		s.broods.note(s.cast, t, to[0])
	}
}
