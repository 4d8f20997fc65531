package app

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/wake"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// wake queues an object, and records why.
func (a *App[T]) wake(q queue, req reconcile.Request, why wake.Reason) {
	a.records.update(req, func(r *record[T]) { r.wakes.Add(why) })
	enqueue(q, req, why)
}

func enqueue(q queue, req reconcile.Request, why wake.Reason) {
	if urgent, ok := q.(urgentQueue); ok {
		q = urgent.PriorityQueue // the reason is known
	}
	if pq, ok := q.(priorityqueue.PriorityQueue[reconcile.Request]); ok && why == wake.Startup {
		pq.AddWithOpts(priorityqueue.AddOpts{Priority: new(ctrlhandler.LowPriority)}, req)
	} else {
		q.Add(req)
	}
}

// objectEvents handles the informer of T. Besides waking objects it cancels
// running hooks, which is why that needs no watch of its own.
type objectEvents[T client.Object] struct{ *App[T] }

func request(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

// notify passes on an event: it ends a hook that b forbids, and queues the object
// if there is a reason to.
func (h objectEvents[T]) notify(q queue, obj T, b ban, why wake.Reason) (found *record[T]) {
	h.records.update(request(obj), func(r *record[T]) {
		r.interrupts.set(b)
		r.wakes.Add(why)
		found = r
	})
	if why != 0 {
		enqueue(q, request(obj), why)
	}
	return found
}

func (h objectEvents[T]) Create(_ context.Context, e event.TypedCreateEvent[T], q queue) {
	why := wake.Created
	if e.IsInInitialList {
		why = wake.Startup
	}
	h.notify(q, e.Object, h.banFor(e.Object), why)
}

func (h objectEvents[T]) Update(_ context.Context, e event.TypedUpdateEvent[T], q queue) {
	old, obj := e.ObjectOld, e.ObjectNew
	if old.GetUID() != obj.GetUID() { // a relist has hidden a delete and a create
		h.notify(q, old, leftCache(old.GetUID()), 0)
		h.notify(q, obj, h.banFor(obj), wake.Created)
		return
	}
	why := wake.Between(old, obj)
	if why == 0 && old.GetResourceVersion() == obj.GetResourceVersion() {
		return // a resync
	}
	if why&wake.Restored != 0 {
		h.records.get(request(obj)).ahead.Reset()
	}
	unlessOurs := h.operatorReasons(old, obj)
	if unlessOurs != 0 {
		// One event can stand for several writes, so even ours may carry a change.
		why |= h.operatorReasons(old, withoutOurWrites(old, obj))
	}
	r := h.notify(q, obj, h.banFor(obj), why)
	r.ahead.Match(old, obj, func(origin wake.Origin) {
		var more wake.Reason
		if !origin.Ours {
			more = unlessOurs &^ why
		}
		if origin.StatusUndone {
			more |= wake.StatusChanged
		}
		if (origin.HadFinalizer || h.hasFinalizer(old)) && !h.hasFinalizer(obj) && obj.GetDeletionTimestamp() == nil {
			more |= wake.FinalizerRemoved
		}
		if more != 0 {
			h.wake(q, request(obj), more)
		}
	})
}

func (h objectEvents[T]) Delete(_ context.Context, e event.TypedDeleteEvent[T], q queue) {
	h.notify(q, e.Object, leftCache(e.Object.GetUID()), wake.Deleted)
}

func (objectEvents[T]) Generic(context.Context, event.TypedGenericEvent[T], queue) {} // an informer has none

// banFor says which hooks may no longer run on obj.
func (h objectEvents[T]) banFor(obj T) ban {
	b, deleting := ban{uid: obj.GetUID()}, obj.GetDeletionTimestamp() != nil
	if deleting {
		b.apply = ErrDeleted
	}
	_ = isolate(func() { // the reconcile reports a control function that panics
		unmanaged := !h.hooks.manages(obj)
		if unmanaged && !deleting {
			b.apply = ErrNotManaged
		}
		switch leaving := deleting || unmanaged; {
		case unmanaged && h.opts.OnLeave == LeaveHandOver:
			b.cleanup = ErrNotManaged
		case leaving && ask(h.hooks.Orphan, obj):
			b.cleanup = ErrCanceled
		case !leaving && ask(h.hooks.Canceled, obj):
			b.apply = ErrCanceled
		}
	})
	return b
}

// operatorReasons asks the operator's own functions about an update.
func (h objectEvents[T]) operatorReasons(old, obj T) (why wake.Reason) {
	panicked := isolate(func() {
		if h.hooks.differ(old, obj, h.opts.Clock) {
			why |= wake.ControlChanged
		}
		if h.opts.WakeOn != nil && h.opts.WakeOn.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: obj}) {
			why |= wake.WakeOn
		}
	})
	if panicked != nil {
		return wake.ControlChanged
	}
	return why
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
