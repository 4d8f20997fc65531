package crdinstall

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
)

// Delete deletes the CRDs of set, and waits until they are gone. If one has
// instances it deletes none, unless forced. An absent CRD is no error. The
// results are as for [Installer.Apply].
//
// The server deletes an instance that is created after the check, so stop
// whatever creates them first.
func (in *Installer) Delete(ctx context.Context, set *Set) ([]Result, error) {
	discovery := in.client.Discovery()
	return in.run(ctx, set, func(m *manifest.Manifest) task { return &deletion{Installer: in, discovery: discovery, name: m.Name} })
}

// deletion deletes one CRD.
type deletion struct {
	*Installer
	discovery *cluster.Discovery
	name      string
	live      *crd.Live // as it was checked
}

func (d *deletion) result() Result {
	if d.live == nil {
		return Result{Action: Absent}
	}
	return Result{Action: Deleted, Release: d.live.Release()}
}

func (d *deletion) check(ctx context.Context) (_ outcome, err error) {
	d.live, err = d.client.Get(ctx, d.name)
	if d.live != nil && !d.live.Terminating() {
		err = d.test(ctx)
	}
	return outcome{Result: d.result()}, err
}

func (d *deletion) test(ctx context.Context) error {
	if !d.opts.Force {
		instances, err := d.client.SomeInstances(ctx, d.live)
		if err != nil {
			return err
		}
		if instances != "" {
			return fmt.Errorf("%w: %s; delete them first, or lose them with Force (--force)", ErrHasInstances, instances)
		}
	}
	if err := d.client.Delete(ctx, d.live, metav1.DryRunAll); err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	return nil
}

func (d *deletion) act(ctx context.Context) (Result, error) {
	if d.live == nil {
		return d.result(), nil
	}
	if err := d.delete(ctx); err != nil {
		return d.result(), fmt.Errorf("delete: %w", err)
	}
	if err := d.client.AwaitGone(ctx, d.live, true); err != nil {
		return d.result(), err
	}
	if err := d.discovery.AwaitWithdrawn(ctx, d.live, d.live.Spec.Served()); err != nil {
		return d.result(), fmt.Errorf("deleted, but %w", err)
	}
	return d.result(), nil
}

// delete tries again after a race with a write to the same CRD, and spares one
// that has replaced it.
func (d *deletion) delete(ctx context.Context) error {
	basis := d.live
	return cluster.UntilCurrent(ctx, func() error {
		if basis.Terminating() {
			return nil
		}
		err := d.client.Delete(ctx, basis)
		if !errors.Is(err, cluster.ErrChanged) {
			return err
		}
		latest, readErr := d.client.Get(ctx, d.name)
		if latest == nil || latest.UID != d.live.UID {
			return readErr
		}
		basis = latest
		return err
	})
}
