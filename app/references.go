package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/refs"
	"github.com/reconcilekit/reconcilekit/handler"
)

// references is what trackRefs has found for a reconcile.
type references struct {
	named []handler.Ref
	err   error
}

func (a *App[T]) setUpRefs() error {
	if (a.hooks.Refs == nil) != (len(a.opts.RefKinds) == 0) {
		return errors.New("Hooks.Refs and Options.RefKinds need each other")
	}
	a.setUpReferrers()
	a.refs = refs.New(a.mgr, a.referenceChanged)
	if named := a.hooks.Refs; named != nil {
		a.hooks.Refs = func(obj T) []handler.Ref { return a.refs.Scoped(named(obj)) }
	}
	for i, kind := range a.opts.RefKinds {
		if isNil(kind.Object) {
			return fmt.Errorf("Options.RefKinds[%d] has no Object", i)
		}
		err := a.refs.Declare(refs.Kind{Object: kind.Object, MetadataOnly: kind.MetadataOnly, Optional: kind.Optional, WakeOn: kind.WakeOn}, a.opts.Name, a.opts.Registerer)
		if err != nil {
			return fmt.Errorf("Options.RefKinds[%d]: %w", i, err)
		}
	}
	return nil
}

func (a *App[T]) referenceChanged(req reconcile.Request) { a.wake(req, inbox.ReferenceChanged) }

func (a *App[T]) wake(req reconcile.Request, why inbox.Reason) {
	a.records.update(req, func(r *record[T]) { r.inbox.Add(why) })
	a.queue.enqueue(req, why)
}

// expectRefs watches the references of an object from the start. Its first reconcile may
// be a long way down the queue, and would take it for unchanged if it is not due.
func (a *App[T]) expectRefs(obj T, c controls) {
	if a.hooks.Refs != nil && !c.timing.Due.IsZero() {
		_ = protect(func() error { // that reconcile reports a panic
			a.refs.Expect(request(obj), a.hooks.Refs(obj))
			return nil
		})
	}
}

// trackRefs watches the references that obj names, and those that its last hook chose.
// It returns the former.
func (a *App[T]) trackRefs(ctx context.Context, r *record[T], obj T, c controls) (named []handler.Ref, err error) {
	if a.hooks.Refs == nil {
		return nil, nil
	}
	if c.unmanaged && c.step() != stepCleanup && c.step() != stepCleanupUnlessInUse {
		return nil, a.refs.Track(ctx, r.key, nil)
	}
	err = protect(func() error {
		named = a.hooks.Refs(obj)
		return a.refs.Track(ctx, r.key, append(slices.Clip(named), r.chosen...))
	})
	if err != nil {
		r.chosen = nil // or it would keep the hook from choosing another
	}
	return named, err
}

// followRefs has a hook run again if it has given obj a reference that was not watched.
// That object may have changed since the hook read it.
func (a *App[T]) followRefs(r *record[T], obj T, named []handler.Ref) {
	if a.hooks.Refs == nil {
		return
	}
	var chosen []handler.Ref
	err := protect(func() error {
		chosen = without(a.hooks.Refs(obj), named)
		return nil
	})
	if err == nil && len(without(chosen, r.chosen)) > 0 { // the next reconcile reports a panic
		a.referenceChanged(r.key)
	}
	r.chosen = chosen
}

func without(refs, others []handler.Ref) []handler.Ref {
	if slices.Equal(refs, others) {
		return nil
	}
	return sets.New(refs...).Delete(others...).UnsortedList()
}
