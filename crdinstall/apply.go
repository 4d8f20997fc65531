package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
)

// Apply brings the cluster's CRDs to the manifests of set, and returns once
// each served version is in discovery. It checks the whole set first, and if
// one CRD fails its checks it upgrades none.
//
// There is a result for each CRD, in the order of [Set.Names], also beside an
// error, which joins theirs. After any failure it is safe to call Apply again.
func (in *Installer) Apply(ctx context.Context, set *Set) ([]Result, error) {
	discovery := in.client.Discovery()
	return in.run(ctx, set, func(m *manifest.Manifest) task {
		return &upgrade{Installer: in, set: set, discovery: discovery, writer: in.client.Writer(m.Name), manifest: m}
	})
}

// maxSteps bounds the steps of one upgrade, as another writer may undo each.
const maxSteps = 15

// upgrade takes one CRD to its manifest: plan, check, write, wait.
type upgrade struct {
	*Installer
	set       *Set
	discovery *cluster.Discovery
	writer    *cluster.Writer
	manifest  *manifest.Manifest

	// What the last check found. plan is nil once a step has used it up.
	plan *plan.Plan
	// interim is a spec that must be live before the objects can be inspected.
	interim crd.Spec
	outcome outcome
	// retreat, if set, undoes the writes of a migration that has not passed its
	// last check.
	retreat *retreat
	// inheritsName is set if another CRD of the set has yet to give up a name.
	inheritsName bool
}

// check writes nothing, unless an interrupted migration has put data at risk.
func (u *upgrade) check(ctx context.Context) (outcome, error) {
	err := u.replan(ctx)
	return u.outcome, errors.Join(err, u.moveBack(ctx, err))
}

// replan plans from the live CRD, and tests the plan without a write.
func (u *upgrade) replan(ctx context.Context) error {
	live, err := u.client.Get(ctx, u.manifest.Name)
	if err != nil {
		return err
	}
	p := u.newPlan(u.manifest, live)
	u.plan, u.interim = p, nil
	if origin := p.Origin(); origin != nil && u.retreat == nil && u.opts.Migrate {
		u.retreat = &retreat{found: origin, sent: live.Spec, resumed: true}
	}
	note := p.Reason
	switch {
	case p.Unfit():
		err = fmt.Errorf("%w: %s", ErrNotUpgraded, p.Reason)
	case p.Writes():
		note, err = u.test(ctx, p)
	}
	// The steps that follow a write of ours are part of the same change.
	if !u.writer.Wrote() || p.Reason != "" {
		u.outcome.Result = Result{Action: actionOf(p), Release: live.Release(), Changes: p.Changes, Note: note}
	}
	return err
}

func (u *upgrade) test(ctx context.Context, p *plan.Plan) (note string, err error) {
	if err := u.checkNames(ctx, p); err != nil {
		return "", err
	}
	if err := u.dryRun(ctx, p); err != nil || p.Action == plan.Create || p.Action == plan.Keep {
		return "", err
	}
	if note, err = u.rehearse(ctx, p); err == nil {
		u.interim, err = u.inspect(ctx, p)
	}
	if errors.Is(err, cluster.ErrWebhook) && p.WithoutBrokenWebhook() != nil {
		u.interim, err = p.WithoutBrokenWebhook(), nil
	}
	if p.Action == plan.Migrate && !u.opts.Migrate {
		err = errors.Join(fmt.Errorf("%w: %s lacks %s, which is in status.storedVersions; keep the version, or rewrite the objects as %s with Migrate (--migrate)",
			ErrStoredVersion, u.manifest.Origin, strings.Join(p.Dropped, " and "), p.Target.Spec.Storage()), err)
	}
	return note, err
}

// checkNames checks new names against the rest of the group, which a dry run
// does not do. A name may move within the set.
func (u *upgrade) checkNames(ctx context.Context, p *plan.Plan) error {
	spec := p.Target.Spec
	if p.Action != plan.Create && jsonvalue.Equal(p.Live.Spec["names"], spec["names"]) {
		return nil
	}
	holders, err := u.discovery.Holders(ctx, spec.Group())
	for _, claim := range spec.Names().Claims() {
		switch holder := holders[claim]; {
		case holder == "" || holder == u.manifest.Name:
		case slices.Contains(u.set.Names(), holder):
			u.inheritsName = true
		default:
			return fmt.Errorf("%w: %q belongs to %s; change the name in %s, or remove that CRD", ErrNameConflict, claim.Name, holder, u.manifest.Origin)
		}
	}
	return err
}

// dryRun has the server judge the plan's next write. For a migration, that
// holds all that the last one does.
func (u *upgrade) dryRun(ctx context.Context, p *plan.Plan) error {
	got, size, err := u.writer.DryRun(ctx, p.Replaces(), p.Body(), p.Live.Terminating())
	u.outcome.size = size
	switch {
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return manifestErrorf(u.manifest.Origin, "the API server rejects it: %w; correct the manifest", err)
	case err != nil:
		return fmt.Errorf("dry run: %w", err)
	case got == nil:
		return nil
	}
	// Strict validation does not look inside items and additionalProperties.
	jsonvalue.Differences("spec", jsonvalue.Object(p.Next().Spec), jsonvalue.Object(got.Spec), func(path string, _, kept any) bool {
		if kept == nil {
			err = manifestErrorf(u.manifest.Origin, "the API server would drop %s; correct its spelling, or use a server that knows it", path)
		}
		return err == nil
	})
	// Admission may turn the manifest into just what is there.
	if p.Action == plan.Update && len(got.Content().Diff(p.Live.Content())) == 0 {
		p.Action, p.Changes = plan.Keep, nil
	}
	return err
}

// act carries out the checked plan. It checks again after each step that is not
// the last, and after each lost race. So a call after a crash takes the same path.
func (u *upgrade) act(ctx context.Context) (Result, error) {
	for range maxSteps {
		var done bool
		err := cluster.UntilCurrent(ctx, func() (err error) {
			defer func() { u.plan = nil }()
			if u.plan == nil {
				err = u.replan(ctx)
			}
			if err == nil {
				done, err = u.step(ctx, u.plan)
			}
			if u.inheritsName && errors.Is(err, ErrNameConflict) {
				return fmt.Errorf("%w: %w", cluster.ErrNotServed, err)
			}
			return err
		})
		if err != nil {
			return u.outcome.Result, errors.Join(err, u.moveBack(ctx, err))
		}
		if done {
			return u.outcome.Result, nil
		}
	}
	return u.outcome.Result, cluster.ErrChanged
}

// step makes the plan's next move, and reports whether that was the last.
func (u *upgrade) step(ctx context.Context, p *plan.Plan) (done bool, err error) {
	switch {
	case !p.Writes():
		return true, u.discovery.AwaitServed(ctx, p.Live)
	case p.Live.Terminating():
		return false, u.client.AwaitGone(ctx, p.Live, false)
	case u.interim != nil:
		u.prepareRetreat(p, u.interim)
		_, err = u.write(ctx, p.Live, p.InterimBody(u.interim))
		return false, err
	case p.Action == plan.Migrate:
		return false, u.migrate(ctx, p)
	case len(p.Removed) > 0:
		return true, u.removeVersions(ctx, p)
	}
	_, err = u.write(ctx, p.Replaces(), p.Body())
	return true, err
}

// write replaces basis, and waits until the server serves the result.
func (u *upgrade) write(ctx context.Context, basis *crd.Live, body jsonvalue.Object) (*crd.Live, error) {
	live, err := u.writer.Put(ctx, basis, body)
	if err == nil && basis != nil && !live.HasSpecOf(basis) {
		err = u.client.AwaitSchema(ctx, live)
	}
	if err != nil {
		return nil, err
	}
	return live, u.discovery.AwaitServed(ctx, live)
}
