package app

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/draft"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/status"
)

// worthRetrying reports a failed save that may succeed without a change to the CRD.
func worthRetrying(err error) bool {
	return writeFailed(err) && !draft.PartlySaved(err) && !errors.Is(err, status.ErrNoSubresource)
}

// save saves the status of p.obj, or holds it for the next reconcile.
func (p *pass[T]) save(ctx context.Context) {
	r := p.record
	r.unsaved = nil
	if p.status.Has(p.obj) {
		return
	}
	change := p.status.ChangeTo(p.identify(statusdiff.Snapshot(p.obj)))
	err := p.writeStatus(ctx, change)
	if err == nil {
		p.status = draft.From(change.After)
	}
	if !writeFailed(err) {
		return
	}
	if draft.PartlySaved(err) {
		if stored, found, _ := p.app.readLive(ctx, p.key, r.uid); found { // or else all of it is held
			change = change.Remainder(stored)
		}
	}
	r.unsaved = &change
	p.logFailure(ctx, err, reasonStatusNotSaved)
	if !r.schedule.Failing() {
		p.event(true, reasonStatusNotSaved, p.app.opts.Redact(err.Error()))
	}
}

// saveEarly saves a snapshot from the middle of a reconcile. If that fails, the save
// at the end makes up for it.
func (p *pass[T]) saveEarly(ctx context.Context, snapshot T) error {
	if p.status.Has(snapshot) {
		return nil
	}
	return p.status.Save(p.identify(snapshot), func(change draft.Change[T]) error { return p.writeStatus(ctx, change) })
}

// identify undoes whatever a hook did to the name and UID of a snapshot.
func (p *pass[T]) identify(snapshot T) T {
	snapshot.SetNamespace(p.key.Namespace)
	snapshot.SetName(p.key.Name)
	snapshot.SetUID(p.record.uid)
	return snapshot
}

// restoreUnsaved gives the hooks the status that an earlier reconcile could not save.
func (p *pass[T]) restoreUnsaved(ctx context.Context) {
	held := p.record.unsaved
	if held == nil {
		return
	}
	if err := held.Replay(p.obj); err != nil {
		p.logFailure(ctx, err, reasonStatusNotSaved)
		statusdiff.Share(p.obj, held.After) // not encodable, so the hook must fix it
	}
}

// saveOutsideCache saves what is held for an object that has left the cache. It
// may still exist, outside the cache's selector.
func (p *pass[T]) saveOutsideCache(ctx context.Context) {
	r := p.record
	if r.unsaved == nil {
		return
	}
	if err := p.writeStatus(ctx, *r.unsaved); worthRetrying(err) {
		p.fail(ctx, fmt.Errorf("save the status of an object that left the cache: %w", err), reasonStatusNotSaved)
		return
	}
	r.unsaved = nil
}

// saveAtShutdown makes a last effort for the statuses that wait for a retry.
func (a *App[T]) saveAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	var wg sync.WaitGroup
	for _, r := range a.records.all() {
		wg.Go(func() {
			r.busy.Lock()
			defer r.busy.Unlock()
			if r.unsaved != nil {
				a.saveLast(ctx, *r.unsaved) // its deadline starts now that its reconcile has ended
			}
		})
	}
	wg.Wait()
	return nil
}

func (a *App[T]) saveLast(ctx context.Context, change draft.Change[T]) {
	ctx, cancel := detach(ctx)
	defer cancel()
	var err error
	_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err = a.saveChange(ctx, change)
		return !worthRetrying(err), nil
	})
	if writeFailed(err) {
		a.mgr.GetLogger().Error(a.redacted(err), "Status is lost at shutdown", "controller", a.opts.Name, "object", client.ObjectKeyFromObject(change.After))
	}
}
