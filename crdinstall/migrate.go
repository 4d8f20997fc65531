package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
)

const maxPasses = 10

// migrate empties the dropped versions, and takes them off storedVersions. Each
// step is harmless when done again, so a later call starts at the first.
func (u *upgrade) migrate(ctx context.Context, p *plan.Plan) (err error) {
	live := p.Live
	if len(live.Content().Diff(p.Next())) > 0 {
		u.prepareRetreat(p, p.Next().Spec)
		if live, err = u.writer.Put(ctx, live, p.Body()); err != nil {
			return err
		}
	}
	if err := u.settle(ctx, live, live.Spec); err != nil {
		return err
	}
	// A field may have come into use between the first look and the move.
	if interim, err := u.inspect(ctx, u.newPlan(p.Manifest, live)); err != nil || interim != nil {
		return err
	}
	u.retreat = nil
	if err := u.rewriteAll(ctx, live, p.Target.Spec); err != nil {
		return fmt.Errorf("migration stopped with %s still in status.storedVersions; apply again to finish it: %w", p.Dropped[0], err)
	}
	return u.writer.TrimStoredVersions(ctx, live)
}

// settle waits until every server stores objects in live's storage version. One
// goes on writing the former for a while after its discovery shows the change.
// The one that answers shows it in a version of marked; the others get SettleTime.
func (u *upgrade) settle(ctx context.Context, live *crd.Live, marked crd.Spec) error {
	if err := u.discovery.AwaitServed(ctx, live); err != nil {
		return err
	}
	served := live.Spec.Served()
	if i := slices.IndexFunc(served, func(v string) bool { return marked.Version(v).Mark() != "" }); i >= 0 {
		if err := u.client.Objects(live, served[i]).AwaitMark(ctx); err != nil {
			return err
		}
	}
	select {
	case <-time.After(u.opts.SettleTime):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("migration interrupted; apply again to finish it: %w", ctx.Err())
	}
}

// retreat is the spec that a migration found, and the last one that it sent.
type retreat struct {
	found, sent crd.Spec
	// resumed is set if an earlier call began the migration. That may have passed
	// its checks long ago, so only a loss is a reason to go back.
	resumed bool
}

// prepareRetreat comes before the write of next, whose reply may get lost.
func (u *upgrade) prepareRetreat(p *plan.Plan, next crd.Spec) {
	switch {
	case p.Action != plan.Migrate:
	case u.retreat != nil && u.retreat.sent.HasVersionsOf(p.Live.Spec):
		u.retreat.sent = next
	default:
		u.retreat = &retreat{found: p.Live.Spec, sent: next}
	}
}

// moveBack restores the versions that a failed migration found, unless someone
// else has changed them since. The new release stays recorded, so that an old
// replica does not try to remove the version that the migration added.
func (u *upgrade) moveBack(ctx context.Context, cause error) error {
	_, loses := errors.AsType[*DataLossError](cause)
	if u.retreat == nil || u.retreat.resumed && !loses || u.opts.DryRun {
		return nil
	}
	err := cluster.UntilCurrent(ctx, func() error {
		live, err := u.client.Get(ctx, u.manifest.Name)
		if live == nil || !live.Spec.HasVersionsOf(u.retreat.sent) || !u.newPlan(u.manifest, live).Writes() {
			return err
		}
		back, err := u.writer.Put(ctx, live, plan.Retreat(live, u.retreat.found))
		if err != nil {
			return err
		}
		return u.settle(ctx, back, live.Spec)
	})
	if err != nil {
		return fmt.Errorf("the storage version may not be back at %s; apply again: %w", u.retreat.found.Storage(), err)
	}
	return nil
}

// rewriteAll rewrites every object until a whole pass changes none. The first
// pass does not count as that one: a lagging server changes none either.
func (in *Installer) rewriteAll(ctx context.Context, live *crd.Live, final crd.Spec) error {
	for pass := 1; pass <= maxPasses; pass++ {
		changed, err := in.client.Objects(live, live.Spec.Storage()).Rewrite(ctx, final)
		if err != nil {
			return err
		}
		logr.FromContextOrDiscard(ctx).Info("Migration pass done", "crd", live.Name, "pass", pass, "rewritten", changed)
		if pass > 1 && changed == 0 {
			return nil
		}
	}
	return fmt.Errorf("objects still change after %d passes; look for an admission webhook that alters them on every write", maxPasses)
}

// removeVersions writes a spec that lacks versions in which nothing is stored.
// Their managedFields entries go before the write, where a later call takes
// over from an interrupted one, and again after it, when no client can add more.
func (u *upgrade) removeVersions(ctx context.Context, p *plan.Plan) error {
	if err := u.relabel(ctx, p.Live, p.Target.Spec); err != nil {
		return fmt.Errorf("%s stays until no managedFields entry names it: %w", p.Removed[0], err)
	}
	live, err := u.write(ctx, p.Live, p.Body())
	if err != nil {
		return err
	}
	if err := u.discovery.AwaitWithdrawn(ctx, live, p.Removed); err != nil {
		return err
	}
	if err := u.relabel(ctx, live, live.Spec); err != nil {
		return fmt.Errorf("%s is removed, but managedFields entries may still name it: %w", p.Removed[0], err)
	}
	return nil
}

func (in *Installer) relabel(ctx context.Context, live *crd.Live, final crd.Spec) error {
	// A write through a version that hides a field would prune it.
	version := plan.ServedAs(live.Spec, live.Spec.Storage())
	if version == "" || !live.EverServed() {
		return nil
	}
	err := in.client.Objects(live, version).Relabel(ctx, final)
	if in.opts.Force && (apierrors.IsForbidden(err) || errors.Is(err, cluster.ErrWebhook)) {
		return nil
	}
	return err
}
