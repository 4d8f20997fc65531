package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/draft"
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

// write makes one write to the object, and records what it shows. If it succeeds,
// the server has the status of expected, which may be nil.
func (p *pass[T]) write(ctx context.Context, name string, expected client.Object, f func(context.Context) (uidpatch.Versions, error)) (err error) {
	r := p.record
	ctx, span := p.app.tracer.start(ctx, name)
	var versions uidpatch.Versions
	r.ownWrites.Begin()
	defer func() {
		if err != nil {
			expected = nil
		}
		r.ownWrites.End(versions.Written, expected)
		r.freshness.wrote(versions.Newest, err)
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
	return p.write(ctx, "AddFinalizer", p.savedStatus(), func(ctx context.Context) (uidpatch.Versions, error) {
		return write.AddFinalizer(ctx, a.client, p.obj, a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
}

func (p *pass[T]) removeFinalizer(ctx context.Context) error {
	a := p.app
	ctx, cancel := detach(ctx)
	defer cancel()
	return p.write(ctx, "RemoveFinalizer", nil, func(ctx context.Context) (uidpatch.Versions, error) {
		return write.RemoveFinalizer(ctx, a.client, clone(p.read), a.opts.Finalizer, a.opts.FormerFinalizers...)
	})
}

func (p *pass[T]) writeStatus(ctx context.Context, change draft.Change[T]) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return p.write(ctx, "SaveStatus", change.After, func(ctx context.Context) (uidpatch.Versions, error) {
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
