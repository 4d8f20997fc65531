package crdinstall

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/schemadiff"
)

// inspect refuses a plan that would lose stored data. If that cannot be told
// under the live spec, it returns an interim spec under which it can.
func (in *Installer) inspect(ctx context.Context, p *plan.Plan) (interim crd.Spec, err error) {
	if in.opts.Force || !p.Live.EverServed() {
		return nil, nil
	}
	interim, err = in.inspectSchemas(ctx, p)
	if interim == nil && err == nil && !in.opts.AllowLossyVersions {
		err = in.inspectNewFields(ctx, p)
	}
	if interim == nil && err == nil && in.opts.Migrate {
		interim, err = in.inspectConversion(ctx, p)
	}
	if interim == nil && err == nil && p.Action == plan.Update && len(p.Removed) > 0 && len(p.Live.Spec.Served()) > 0 {
		_, err = in.client.SomeInstances(ctx, p.Live) // removeVersions will list them
	}
	if interim == nil && err == nil {
		err = in.inspectRules(ctx, p)
	}
	return interim, err
}

// inspectSchemas checks the objects against each narrower schema.
func (in *Installer) inspectSchemas(ctx context.Context, p *plan.Plan) (crd.Spec, error) {
	var lost tally
	var unserved []string
	for _, risk := range p.Risks() {
		version := plan.ServedAs(p.Live.Spec, risk.Version)
		if version == "" {
			unserved = append(unserved, risk.Version)
			continue
		}
		err := lost.count(ctx, in.client.Objects(p.Live, version), func(o *unstructured.Unstructured) (losses []schemadiff.Loss, _ error) {
			for _, change := range risk.Changes {
				losses = append(losses, change.Losses(o.Object)...)
			}
			return losses, nil
		})
		if err != nil {
			return nil, err
		}
	}
	if err := lost.err(); err != nil {
		return nil, err
	}
	return in.serve(ctx, p, unserved)
}

// inspectNewFields refuses new fields that a served version lacks, if the kind
// is in use.
func (in *Installer) inspectNewFields(ctx context.Context, p *plan.Plan) error {
	erased := p.Erased()
	if len(erased) == 0 {
		return nil
	}
	if instances, err := in.client.SomeInstances(ctx, p.Live); instances == "" {
		return err
	}
	return fmt.Errorf("%w: %s; add the field to that version, stop serving it, or use a conversion webhook; or accept this risk with AllowLossyVersions (--allow-lossy-versions)",
		ErrLossyVersion, crd.Sample(erased[:min(len(erased), crd.SampleSize)], len(erased)))
}

// inspectRules refuses validation under which an object could not be rid of its
// finalizers. That loses no data, so objects that cannot be read do not stop it.
func (in *Installer) inspectRules(ctx context.Context, p *plan.Plan) error {
	for version, change := range p.Tightened() {
		err := in.client.Objects(p.Live, version).Each(ctx, func(o *unstructured.Unstructured) error {
			if len(o.GetFinalizers()) == 0 {
				return nil
			}
			fields, err := change.Blocks(ctx, o.Object)
			if len(fields) == 0 {
				return err
			}
			return fmt.Errorf("%w: %s would be refused for %s; correct the object or let it go first, or go on with Force (--force)",
				ErrUnwritable, cluster.NameOf(o), crd.Sample(fields[:min(len(fields), crd.SampleSize)], len(fields)))
		})
		if errors.Is(err, ErrUnwritable) || errors.Is(err, cluster.ErrNotServed) || ctx.Err() != nil {
			return err
		}
		if err != nil {
			logr.FromContextOrDiscard(ctx).Info("Stricter validation is not checked against the objects", "crd", p.Live.Name, "cause", err.Error())
			break
		}
	}
	return nil
}

// serve returns the live spec with versions served, if objects may be stored in
// them and the upgrade would serve them anyway, or drop them.
func (in *Installer) serve(ctx context.Context, p *plan.Plan, versions []string) (crd.Spec, error) {
	if len(versions) == 0 {
		return nil, nil
	}
	if len(p.Live.Spec.Served()) > 0 {
		if instances, err := in.client.SomeInstances(ctx, p.Live); instances == "" {
			return nil, err
		}
	}
	for _, version := range versions {
		if !p.Target.Spec.Version(version).Served() && (p.Action != plan.Migrate || !in.opts.Migrate) {
			return nil, fmt.Errorf("%w: they may be stored as %s, which is not served; serve it, or go on unchecked with Force (--force)", ErrUninspectable, version)
		}
	}
	return p.Live.Spec.Serving(versions...), nil
}

// inspectConversion checks what a webhook makes of the objects against the
// originals, before a migration stores them so.
func (in *Installer) inspectConversion(ctx context.Context, p *plan.Plan) (crd.Spec, error) {
	live := p.Live.Spec
	var lost tally
	for _, version := range p.Converted() {
		if !live.Version(version).Served() {
			if interim, err := in.serve(ctx, p, []string{version}); interim != nil || err != nil {
				return interim, err
			}
			continue
		}
		judge := in.byRoundTrip(ctx, p.Live, version)
		switch {
		case live.Storage() != p.Target.Spec.Storage():
			judge = in.byValues(ctx, p, version)
		case !live.HasWebhook():
			continue // the look that follows the next write sees the webhook at work
		}
		err := lost.count(ctx, in.client.Objects(p.Live, version), judge)
		if errors.Is(err, errNoPreview) {
			return p.Preview(), nil
		}
		if err != nil {
			return nil, err
		}
	}
	if err := lost.err(); err != nil {
		return nil, fmt.Errorf("the conversion webhook is not seen to keep each value in %s: %w", p.Target.Spec.Storage(), err)
	}
	return nil, nil
}

// byRoundTrip is exact, but works only once storage has moved.
func (in *Installer) byRoundTrip(ctx context.Context, live *crd.Live, version string) judge {
	schema := schemadiff.Of(live.Spec, version)
	return func(o *unstructured.Unstructured) ([]schemadiff.Loss, error) {
		returned, err := in.client.Objects(live, version).RoundTrip(ctx, o)
		if returned == nil {
			return nil, err
		}
		return schema.Missing(o.Object, returned.Object), nil
	}
}

var errNoPreview = errors.New("the live CRD does not show the converted objects")

// byValues looks in the converted object for each value whose field the new
// storage version lacks. Once storage has moved, any write would lose those.
func (in *Installer) byValues(ctx context.Context, p *plan.Plan, version string) judge {
	storage, shown := p.Target.Spec.Storage(), p.Preview() == nil
	change := schemadiff.Change{From: schemadiff.Of(p.Live.Spec, version), To: schemadiff.Of(p.Target.Spec, storage)}
	return func(o *unstructured.Unstructured) ([]schemadiff.Loss, error) {
		losses := change.Losses(o.Object)
		if len(losses) == 0 {
			return nil, nil
		}
		if !shown {
			return nil, errNoPreview
		}
		converted, err := in.client.Objects(p.Live, storage).Get(ctx, o)
		if converted == nil || converted.GetGeneration() != o.GetGeneration() {
			return nil, err // it is gone or edited; the round trip comes later
		}
		return schemadiff.NotMoved(losses, o.Object, converted.Object), nil
	}
}
