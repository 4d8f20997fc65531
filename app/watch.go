package app

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// objectEvents handles the informer of T. Besides waking objects it cancels
// running hooks, which is why that needs no watch of its own.
type objectEvents[T client.Object] struct{ app *App[T] }

func (h objectEvents[T]) Create(_ context.Context, e event.TypedCreateEvent[T], _ workQueue) {
	why, c := inbox.Created, h.app.controlsOf(e.Object)
	if e.IsInInitialList {
		why = inbox.Startup
		h.app.expectRefs(e.Object, c)
	}
	h.notify(e.Object, why, stopFor(e.Object, c))
}

func (h objectEvents[T]) Delete(_ context.Context, e event.TypedDeleteEvent[T], _ workQueue) {
	h.notify(e.Object, inbox.Deleted, stopForRemoved(e.Object))
}

func (objectEvents[T]) Generic(context.Context, event.TypedGenericEvent[T], workQueue) {} // an informer has none

func (h objectEvents[T]) Update(_ context.Context, e event.TypedUpdateEvent[T], _ workQueue) {
	a, old, obj := h.app, e.ObjectOld, e.ObjectNew
	if old.GetUID() != obj.GetUID() { // a relist has hidden a delete and a create
		a.records.get(request(old)).inbox.SetStop(stopForRemoved(old))
		h.notify(obj, inbox.Created, stopFor(obj, a.controlsOf(obj)))
		return
	}
	why := inbox.Between(old, obj)
	if why == 0 && old.GetResourceVersion() == obj.GetResourceVersion() {
		return // a resync
	}
	was, now := a.controlsOf(old), a.controlsOf(obj)
	unlessOurs := h.operatorReasons(old, obj, was, now)
	if unlessOurs != 0 {
		// One event can stand for several writes, so even ours may carry a change.
		theirs := withoutOurWrites(old, obj)
		why |= h.operatorReasons(old, theirs, was, a.controlsOf(theirs))
	}
	// The record is forgotten only if the object has left the cache, and then that event follows.
	r := a.records.get(request(obj))
	r.inbox.SetStop(stopFor(obj, now))
	r.inbox.Updated(inbox.Update{
		Old: old, New: obj, Why: why, UnlessOurs: unlessOurs,
		HadFinalizer: was.finalizer, LacksFinalizer: !now.finalizer && !now.deleting,
		Enqueue: func(why inbox.Reason) { a.queue.enqueue(r.key, why) },
	})
}

func (h objectEvents[T]) notify(obj T, why inbox.Reason, stop inbox.Stop) {
	h.app.records.update(request(obj), func(r *record[T]) {
		r.inbox.SetStop(stop)
		r.inbox.Add(why)
	})
	h.app.queue.enqueue(request(obj), why)
}

// operatorReasons returns what the operator's own functions make of an update.
func (h objectEvents[T]) operatorReasons(old, obj T, was, now controls) (why inbox.Reason) {
	opts := &h.app.opts
	if now.changedFrom(was, opts.Clock) {
		why |= inbox.ControlChanged
	}
	var panicked error
	wakes := func(obj T) bool { return opts.WakeOn.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: obj}) }
	if opts.WakeOn != nil && (ask(wakes, obj, &panicked) || panicked != nil) {
		why |= inbox.WakeOn
	}
	return why
}

func request(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

func stopFor(obj client.Object, c controls) inbox.Stop {
	apply, cleanup := c.stopCauses()
	return inbox.Stop{UID: obj.GetUID(), Apply: apply, ApplyInUse: c.stopCauseInUse(), Cleanup: cleanup, Left: c.left()}
}

func stopForRemoved(obj client.Object) inbox.Stop {
	return inbox.Stop{UID: obj.GetUID(), Apply: ErrDeleted, ApplyInUse: ErrDeleted, Cleanup: ErrDeleted, Left: true, LeftCache: true}
}

// withoutOurWrites returns obj with all that we may have written as it is in old.
func withoutOurWrites[T client.Object](old, obj T) T {
	obj = clone(obj)
	statusdiff.Share(obj, old)
	obj.SetFinalizers(old.GetFinalizers())
	obj.SetManagedFields(old.GetManagedFields())
	obj.SetResourceVersion(old.GetResourceVersion())
	return obj
}
