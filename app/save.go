package app

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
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

// worthRetrying reports a failed save that may succeed without a change to the CRD.
func worthRetrying(err error) bool {
	return err != nil && !vanished(err) &&
		!errors.Is(err, status.ErrPruned) && !errors.Is(err, status.ErrRejected) && !errors.Is(err, status.ErrNoSubresource)
}

// write runs a write to the object of r.
func (a *App[T]) write(r *record[T], f func(client.Client) error) error {
	err := r.write(func() error { return f(observedClient{a.client, &r.signals}) })
	if err != nil && !vanished(err) && !errors.Is(err, finalizer.ErrDeleting) {
		r.unsure = true
		a.metrics.writeFailures.Inc()
	}
	return err
}

func (a *App[T]) save(ctx context.Context, r *record[T], before, after T) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	after.SetUID(before.GetUID()) // whatever a hook did to it
	return a.write(r, func(c client.Client) error { return status.Save(ctx, c, before, after) })
}

// save saves the status of p.obj, or holds it for the next pass. It reports
// whether the object still exists.
func (p *pass[T]) save(ctx context.Context) (exists bool) {
	r := p.record
	if p.doubtful != nil {
		_ = p.saveEarly(ctx, *p.doubtful) // so that we know what we are changing
	}
	r.unsaved = nil
	if statusdiff.Identical(p.saved, p.obj) {
		return true
	}
	err := p.app.save(ctx, r, p.saved, p.obj)
	switch {
	case err == nil:
		p.saved, p.obj = p.obj, clone(p.obj)
	case vanished(err):
		return false
	default:
		r.unsaved, p.failed = &unsaved[T]{p.saved, p.obj}, true
		p.logFailure(ctx, err, "StatusNotSaved")
		if r.failures == 0 {
			p.app.event(p.read, true, "StatusNotSaved", p.app.opts.Redact(err.Error()))
		}
	}
	return true
}

// saveEarly saves a snapshot from the middle of a pass. If that fails, the save
// at the end makes up for it.
func (p *pass[T]) saveEarly(ctx context.Context, snapshot T) error {
	if err := p.app.save(ctx, p.record, p.saved, snapshot); err != nil {
		p.doubtful = &snapshot
		return err
	}
	snapshot.SetNamespace(p.read.GetNamespace())
	snapshot.SetName(p.read.GetName())
	p.saved, p.doubtful = snapshot, nil
	return nil
}

// restoreUnsaved gives the hooks the status that an earlier pass could not save.
func (p *pass[T]) restoreUnsaved(ctx context.Context) {
	held := p.record.unsaved
	if held == nil {
		return
	}
	if err := statusdiff.Replay(held.before, held.after, p.obj); err != nil {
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
					return !worthRetrying(status.Save(ctx, a.client, held.before, held.after)), nil
				})
				if err != nil {
					a.mgr.GetLogger().Error(err, "Status is lost at shutdown", "controller", a.opts.Name, "object", client.ObjectKeyFromObject(held.before))
				}
			}
		})
	}
	wg.Wait()
	return nil
}
