package app

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
	"github.com/reconcilekit/reconcilekit/status"
)

// saveTimeout fits twice in a manager's default 30 seconds for shutting down.
const saveTimeout = 10 * time.Second

// detach gives a write its own deadline: it is needed most when ctx has ended.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
}

func vanished(err error) bool {
	return errors.Is(err, status.ErrGone) || errors.Is(err, status.ErrReplaced)
}

// partlySaved reports a save of which the CRD took what it could.
func partlySaved(err error) bool {
	return errors.Is(err, status.ErrPruned) || errors.Is(err, status.ErrRejected)
}

// worthRetrying reports a failed save that may succeed without a change to the CRD.
func worthRetrying(err error) bool {
	return err != nil && !vanished(err) && !partlySaved(err) && !errors.Is(err, status.ErrNoSubresource)
}

// write runs a write to the object of r.
func (a *App[T]) write(r *record[T], f func() (uidpatch.Versions, error)) error {
	err := r.write(f)
	if vanished(err) {
		r.gone = true
	} else if err != nil && !errors.Is(err, finalizer.ErrDeleting) {
		r.unsure = true
		a.metrics.writeFailures.Inc()
	}
	return err
}

func (a *App[T]) save(ctx context.Context, r *record[T], change unsaved[T]) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return a.write(r, func() (uidpatch.Versions, error) { return change.save(ctx, a.client) })
}

func (u unsaved[T]) save(ctx context.Context, c client.Client) (all uidpatch.Versions, refused error) {
	for _, before := range u.before {
		u.after.SetUID(before.GetUID()) // whatever a hook did to it
		versions, err := write.Status(ctx, c, before, u.after)
		all = uidpatch.Versions{Written: append(all.Written, versions.Written...), Newest: cmp.Or(versions.Newest, all.Newest)}
		if partlySaved(err) {
			refused = err
		} else if err != nil {
			return all, err
		}
	}
	return all, refused
}

// replay makes the change to the status of obj, in memory.
func (u unsaved[T]) replay(obj T) error {
	for _, before := range u.before {
		if err := statusdiff.Replay(before, u.after, obj); err != nil {
			return err
		}
	}
	return nil
}

// save saves the status of p.obj, or holds it for the next pass.
func (p *pass[T]) save(ctx context.Context) {
	r := p.record
	r.unsaved = nil
	if p.doubtful == nil && !p.partial && statusdiff.Identical(p.saved, p.obj) {
		return
	}
	change := unsaved[T]{[]T{p.saved}, p.obj}
	if p.doubtful != nil {
		change.before = append(change.before, *p.doubtful)
	}
	if p.partial {
		change.before = append(change.before, p.read)
	}
	err := p.app.save(ctx, r, change)
	if err == nil {
		p.saved, p.obj, p.doubtful, p.partial = p.obj, clone(p.obj), nil, false
	}
	if err == nil || vanished(err) {
		return
	}
	if partlySaved(err) {
		change = p.remainder(ctx, change)
	}
	r.unsaved = &change
	p.logFailure(ctx, err, "StatusNotSaved")
	if r.failures == 0 {
		p.app.event(p.read, true, "StatusNotSaved", p.app.opts.Redact(err.Error()))
	}
}

// remainder returns the part of a change that the server did not take. Holding
// all of it would undo what others write to the rest later.
func (p *pass[T]) remainder(ctx context.Context, change unsaved[T]) unsaved[T] {
	if stored, ok := p.app.readLive(ctx, p.read); ok {
		if wanted := clone(stored); change.replay(wanted) == nil {
			return unsaved[T]{[]T{stored}, wanted}
		}
	}
	return change
}

// saveEarly saves a snapshot from the middle of a pass. If that fails, the save
// at the end makes up for it.
func (p *pass[T]) saveEarly(ctx context.Context, snapshot T) error {
	if earlier := p.doubtful; earlier != nil { // settle it, so that we know what we are changing
		p.doubtful = nil
		if err := p.saveEarly(ctx, *earlier); p.doubtful != nil {
			return err
		}
	}
	snapshot.SetNamespace(p.read.GetNamespace())
	snapshot.SetName(p.read.GetName())
	err := p.app.save(ctx, p.record, unsaved[T]{[]T{p.saved}, snapshot})
	if err == nil || partlySaved(err) {
		p.saved, p.partial = snapshot, p.partial || err != nil
	} else {
		p.doubtful = &snapshot
	}
	return err
}

// restoreUnsaved gives the hooks the status that an earlier pass could not save.
func (p *pass[T]) restoreUnsaved(ctx context.Context) {
	held := p.record.unsaved
	if held == nil {
		return
	}
	if err := held.replay(p.obj); err != nil {
		p.logFailure(ctx, err, "StatusNotSaved")
		statusdiff.Share(p.obj, held.after) // not encodable, so the hook must mend it
	}
}

// saveAtShutdown makes a last effort for the statuses that wait for a retry.
func (a *App[T]) saveAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	deadline := time.Now().Add(saveTimeout)
	var wg sync.WaitGroup
	for _, r := range a.records.all() {
		wg.Go(func() {
			r.busy.Lock()
			defer r.busy.Unlock()
			ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
			defer cancel()
			if held := r.unsaved; held != nil {
				err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
					_, err := held.save(ctx, a.client)
					return !worthRetrying(err), nil
				})
				if err != nil {
					a.mgr.GetLogger().Error(err, "Status is lost at shutdown", "controller", a.opts.Name, "object", client.ObjectKeyFromObject(held.before[0]))
				}
			}
		})
	}
	wg.Wait()
	return nil
}
