package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/draft"
	"github.com/reconcilekit/reconcilekit/app/internal/wake"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
	"github.com/reconcilekit/reconcilekit/status"
)

// writeTimeout fits twice in a manager's default 30 seconds for shutting down.
const writeTimeout = 10 * time.Second

// detach gives a write its own deadline: it is needed most when ctx has ended.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
}

func vanished(err error) bool {
	return errors.Is(err, status.ErrGone) || errors.Is(err, status.ErrReplaced)
}

// write makes one write to the object, and records what it shows. want describes
// the object after a success.
func (p *pass[T]) write(ctx context.Context, name string, want wake.Version, f func(context.Context) (uidpatch.Versions, error)) (err error) {
	ctx, span := p.app.tracer.start(ctx, name)
	var versions uidpatch.Versions
	p.record.ahead.Begin()
	defer func() { // an operator's MarshalJSON can panic
		p.record.ahead.End(versionsShown(versions, want, err)...)
		p.record.freshness.wrote(versions.Newest, err)
		var failure error
		if writeFailed(err) {
			failure = err
			p.app.metrics.writeFailures.Inc()
		}
		span.end(failure)
	}()
	versions, err = f(ctx)
	return err
}

func versionsShown(versions uidpatch.Versions, want wake.Version, err error) (shown []wake.Version) {
	for _, written := range versions.Written {
		shown = append(shown, wake.Version{ResourceVersion: written, Ours: true})
	}
	if err == nil && versions.Newest != "" {
		// That is a read's version if the read found nothing left to do.
		want.ResourceVersion, want.Ours = versions.Newest, slices.Contains(versions.Written, versions.Newest)
		shown = append(shown, want)
	}
	return shown
}

// savedStatus returns an object with the status that the server has, or nil.
func (p *pass[T]) savedStatus() client.Object {
	if saved, known := p.status.Saved(); known {
		return saved
	}
	return nil
}

func (p *pass[T]) addFinalizer(ctx context.Context) error {
	a := p.app
	if finalizer.Has(p.read, a.opts.Finalizer) && !slices.ContainsFunc(a.opts.FormerFinalizers, func(name string) bool { return finalizer.Has(p.read, name) }) {
		return nil // without a span
	}
	return p.write(ctx, "AddFinalizer", wake.Version{HasFinalizer: true, Status: p.savedStatus()}, func(ctx context.Context) (uidpatch.Versions, error) {
		return write.AddFinalizer(ctx, a.client, p.obj, a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
}

func (p *pass[T]) removeFinalizer(ctx context.Context) error {
	a := p.app
	ctx, cancel := detach(ctx)
	defer cancel()
	return p.write(ctx, "RemoveFinalizer", wake.Version{}, func(ctx context.Context) (uidpatch.Versions, error) {
		return write.RemoveFinalizer(ctx, a.client, clone(p.read), a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
}

func (p *pass[T]) writeStatus(ctx context.Context, change draft.Change[T]) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return p.write(ctx, "SaveStatus", wake.Version{Status: change.After}, func(ctx context.Context) (uidpatch.Versions, error) {
		versions, err := p.app.saveChange(ctx, change)
		p.wroteStatus = p.wroteStatus || len(versions.Written) > 0
		return versions, err
	})
}

func (a *App[T]) saveChange(ctx context.Context, change draft.Change[T]) (all uidpatch.Versions, err error) {
	err = change.Save(func(before, after T) error {
		versions, err := write.Status(ctx, a.client, before, after)
		all = uidpatch.Versions{Written: append(all.Written, versions.Written...), Newest: cmp.Or(versions.Newest, all.Newest)}
		return err
	})
	return all, err
}
