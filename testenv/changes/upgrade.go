package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// Upgrade names two releases of an operator.
type Upgrade struct {
	Old, New Operator
	// OldCRDs are those of the old release. The default is Options.Server.CRDs, and
	// without those each release installs its own.
	OldCRDs *testenv.Manifests
}

// upgradeSweep plays five runs: the upgrade, the old release once more to show what it
// generates, the new one twice from nothing, and the old one on the new CRDs.
type upgradeSweep struct {
	opts Options
	// old and upgraded are alike, but an upgrade leaves a server of no further use.
	old, upgraded, next *stage
	*cast               // as the old CRDs have it
	newCast             *cast

	before, again, after end
	fresh                [2]end
	losses, erased       []symptom
	leftOut              []Omission
	// secrets are those of the upgrade. They are hidden last, since a run whose sample is refused learns none.
	secrets state.Secrets
}

// RunUpgrade is [SweepUpgrade] for use outside a test. Its error is as that of [Run].
func RunUpgrade(ctx context.Context, upgrade Upgrade, samples []client.Object, opts Options) (report Report, err error) {
	if err := opts.validate(); err != nil {
		return Report{}, err
	}
	if opts.Skip != nil || opts.MaxChanges != 0 || opts.MaxTime != 0 {
		return Report{}, errors.New("an upgrade has no changes to skip or to limit")
	}
	oldOpts := opts
	oldOpts.Server.CRDs = cmp.Or(upgrade.OldCRDs, opts.Server.CRDs)
	u := &upgradeSweep{opts: opts, old: newStage(upgrade.Old, oldOpts), upgraded: newStage(upgrade.Old, oldOpts), next: newStage(upgrade.New, opts)}
	defer func() { err = errors.Join(err, u.old.close(), u.upgraded.close(), u.next.close()) }()

	err = u.read(ctx, samples)
	if err == nil {
		err = u.play(ctx)
	}
	all := byObject("when the new CRDs are installed", u.losses)
	if err == nil {
		inFresh := slices.DeleteFunc(without(u.fresh[0].troubles, u.after.troubles), func(s symptom) bool {
			return len(u.losses) > 0 && u.isSubject(s.object) // A field of another type has the sample refused.
		})
		all = slices.Concat(all,
			byObject("while the old release runs with the new CRDs", u.erased),
			byObject("after the upgrade", u.after.troubles),
			byObject("in a new installation of the new release", inFresh))
		var differences []sighting
		differences, err = u.compareReleases()
		all = append(all, differences...)
	}
	if err == nil {
		err = unmatched(opts.Exempt, all)
	}
	for _, seen := range all {
		for i, s := range seen.symptoms {
			seen.symptoms[i].Message = u.secrets.Redact(s.Message)
		}
	}
	for _, o := range u.leftOut {
		o.Message = u.secrets.Redact(o.Message)
		report.LeftOut = append(report.LeftOut, o)
	}
	report.Findings, report.Exempted = grouping{exemptions: opts.Exempt}.findings(all)
	return report, err
}

// read has both releases' CRDs judge the samples, and notes what the new ones lose.
func (u *upgradeSweep) read(ctx context.Context, samples []client.Object) (err error) {
	u.opts.progress("reading the CRDs of both releases")
	err = u.old.play(ctx, func(s *session) error {
		u.cast, err = admit(ctx, s, samples)
		return err
	})
	if err != nil {
		return fmt.Errorf("with the old release: %w", err)
	}
	err = u.next.play(ctx, func(s *session) error {
		crds, err := listCRDs(ctx, s)
		if err != nil {
			return err
		}
		u.losses = lossesOf(u.crds, crds)
		if u.newCast, err = readCast(ctx, s, samples); err == nil {
			_, _, err = u.newCast.planAll(u.opts.Values) // It checks them.
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("with the new release: %w", err)
	}
	return nil
}

func (u *upgradeSweep) play(ctx context.Context) error {
	u.opts.progress("playing the upgrade, and each release by itself")
	var runs errgroup.Group
	runs.SetLimit(cmp.Or(u.opts.Parallel, u.next.Servers.SizeFor(time.Hour)))
	run := func(name string, on *stage, play func(*session) error) {
		runs.Go(func() error {
			if err := on.play(ctx, play); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	run("in the upgrade", u.upgraded, u.playUpgrade)
	run("with the old release", u.old, func(s *session) (err error) {
		u.again, err = u.install(s)
		return err
	})
	for i := range u.fresh {
		run("with the new release", u.next, func(s *session) (err error) {
			u.fresh[i], err = u.install(s)
			if u.fresh[i].troubles != nil {
				return nil // It is a finding.
			}
			return err
		})
	}
	run("with the old release on the new CRDs", u.next, func(s *session) error { return u.playOverlap(ctx, s) })
	return runs.Wait()
}

// install starts the operator, and has it bring the samples to rest.
func (u *upgradeSweep) install(s *session) (end, error) {
	if _, err := s.step("start", false, func(ctx context.Context) error { return u.prepare(ctx, s) }); err != nil {
		return end{}, err
	}
	var refused []symptom
	e, err := s.step("create", true, func(ctx context.Context) error {
		for _, sample := range u.subjects {
			if _, err := createAt(ctx, lenient(s.client), sample.Unstructured, ""); err != nil {
				refused = []symptom{symptomAt(Refused, sample.id, Detail{Message: "the server refuses to " + err.Error()}, sample.id.String())}
				return err
			}
		}
		return nil
	})
	if isRefusal(err) {
		e.troubles = refused
	}
	if err == nil && !e.reacted() {
		err = errNoReaction(s.patience)
	}
	return e, err
}

func (u *upgradeSweep) playUpgrade(s *session) (err error) {
	defer func() { u.secrets = s.Secrets() }()
	if u.before, err = u.install(s); err != nil {
		return err
	}
	u.after, err = s.step("upgrade", true, func(ctx context.Context) error {
		if err := s.Operator.Stop(ctx); err != nil {
			return err
		}
		s.Operator.Main = u.next.operator
		return u.installCRDs(ctx, s)
	})
	if u.after.troubles != nil {
		return nil
	}
	return err
}

// installCRDs notes what the installer refuses, if the schemas have shown nothing for that
// CRD. Then it goes ahead, as kubectl would.
func (u *upgradeSweep) installCRDs(ctx context.Context, s *session) error {
	crds := u.opts.Server.CRDs
	if crds == nil {
		return nil
	}
	results, err := s.Server.InstallCRDs(ctx, crds, crdinstall.Options{Downgrade: true})
	var refused bool
	for _, r := range results {
		_, loses := errors.AsType[*crdinstall.DataLossError](r.Err)
		if !loses && !errors.Is(r.Err, crdinstall.ErrLossyVersion) && !errors.Is(r.Err, crdinstall.ErrStoredVersion) && !errors.Is(r.Err, crdinstall.ErrUnwritable) {
			continue
		}
		refused = true
		if !slices.ContainsFunc(u.losses, func(known symptom) bool { return known.object == crdID(r.Name) }) {
			u.losses = append(u.losses, symptomAt(DataLoss, crdID(r.Name), Detail{Message: "crdinstall refuses it: " + r.Err.Error()}, ""))
		}
	}
	if refused {
		_, err = s.Server.InstallCRDs(ctx, crds, crdinstall.Options{Downgrade: true, Force: true, Migrate: true, SettleTime: time.Millisecond})
	}
	return err
}

// byObject makes each object a finding of its own.
func byObject(when string, symptoms []symptom) (all []sighting) {
	var ids []state.ID
	for _, s := range symptoms {
		s.cause = ""
		if !slices.Contains(ids, s.object) {
			ids, all = append(ids, s.object), append(all, sighting{when: when})
		}
		seen := &all[slices.Index(ids, s.object)]
		seen.symptoms = append(seen.symptoms, s)
	}
	return all
}
