package app

import (
	"cmp"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// defaultWorkers replaces controller-runtime's one, which an object that hangs would take.
const defaultWorkers = 16

// Builder makes the controller of an App. Its methods are those of controller-runtime's
// builder, but the controller always gets the App's queue.
type Builder struct {
	inner    *builder.Builder
	opts     controller.Options
	workers  int // unless opts has a number
	newQueue func(string, rateLimiter) workQueue
	built    func(manager.LeaderElectionRunnable) error
}

// Owns reconciles an object when one that it owns changes.
func (b *Builder) Owns(obj client.Object, opts ...builder.OwnsOption) *Builder {
	b.inner.Owns(obj, opts...)
	return b
}

// Watches reconciles the objects that h names when one of the kind of obj changes.
func (b *Builder) Watches(obj client.Object, h handler.EventHandler, opts ...builder.WatchesOption) *Builder {
	b.inner.Watches(obj, h, opts...)
	return b
}

// WatchesRawSource reconciles the objects that src names.
func (b *Builder) WatchesRawSource(src source.Source) *Builder {
	b.inner.WatchesRawSource(src)
	return b
}

// WithEventFilter filters the events of Owns and Watches. To leave some of the App's own
// objects alone, use [Hooks.Manages].
func (b *Builder) WithEventFilter(p predicate.Predicate) *Builder {
	b.inner.WithEventFilter(p)
	return b
}

// WithOptions sets the controller's options, which must not have NewQueue. The delays of
// retries come from [Options.Backoff], and not from their RateLimiter. Unless they or the
// manager's options say otherwise, up to 16 objects are reconciled at once.
func (b *Builder) WithOptions(opts controller.Options) *Builder {
	b.opts = opts
	return b
}

// Complete adds the controller to the manager. r is the App, or a reconciler that calls it.
func (b *Builder) Complete(r reconcile.Reconciler) error {
	_, err := b.Build(r)
	return err
}

// Build is Complete that also returns the controller.
func (b *Builder) Build(r reconcile.Reconciler) (controller.Controller, error) {
	if b.opts.NewQueue != nil {
		return nil, errors.New("an App makes its controller's queue: leave NewQueue unset")
	}
	opts := b.opts
	opts.NewQueue, opts.MaxConcurrentReconciles = b.newQueue, cmp.Or(opts.MaxConcurrentReconciles, b.workers)
	c, err := b.inner.WithOptions(opts).Build(r)
	if err != nil {
		return nil, err
	}
	return c, b.built(c.(manager.LeaderElectionRunnable))
}
