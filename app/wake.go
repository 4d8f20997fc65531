package app

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// objectEvents handles the informer of T. Besides waking objects it cancels
// running hooks, which is why that needs no watch of its own.
func (a *App[T]) objectEvents() ctrlhandler.TypedEventHandler[T, reconcile.Request] {
	return objectEvents[T]{a}
}

type objectEvents[T client.Object] struct{ *App[T] }

func request(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

func (h objectEvents[T]) Create(_ context.Context, e event.TypedCreateEvent[T], q queue) {
	req := request(e.Object)
	r := h.records.get(req.NamespacedName)
	r.interrupt(h.verdict(e.Object))
	if pq, ok := q.(priorityqueue.PriorityQueue[reconcile.Request]); ok && e.IsInInitialList {
		pq.AddWithOpts(priorityqueue.AddOpts{Priority: new(ctrlhandler.LowPriority)}, req)
		return
	}
	if !e.IsInInitialList {
		r.wake()
	}
	q.Add(req)
}

func (h objectEvents[T]) Update(ctx context.Context, e event.TypedUpdateEvent[T], q queue) {
	old, obj, req := e.ObjectOld, e.ObjectNew, request(e.ObjectNew)
	if old.GetResourceVersion() == obj.GetResourceVersion() {
		return // a resync
	}
	if old.GetUID() != obj.GetUID() { // a relist has hidden a delete and a create
		h.records.get(req.NamespacedName).interrupt(stop{old.GetUID(), ErrDeleted, ErrDeleted})
		h.Create(ctx, event.TypedCreateEvent[T]{Object: obj}, q)
		return
	}
	r := h.records.get(req.NamespacedName)
	r.interrupt(h.verdict(obj))

	deleting := obj.GetDeletionTimestamp() != nil
	changed := old.GetGeneration() != obj.GetGeneration() ||
		deleting != (old.GetDeletionTimestamp() != nil) ||
		!deleting && h.hasFinalizer(old) && !h.hasFinalizer(obj)
	var unlessOurs func()
	if !changed && h.matters(old, obj) {
		// One event can stand for several writes, so even ours may carry a change.
		changed = h.matters(old, withoutOurWrites(old, obj))
		unlessOurs = func() { q.Add(req) }
	}
	if changed {
		r.delivered(obj.GetResourceVersion(), nil)
		r.wake()
		q.Add(req)
		return
	}
	r.delivered(obj.GetResourceVersion(), unlessOurs)
}

func (h objectEvents[T]) Delete(_ context.Context, e event.TypedDeleteEvent[T], q queue) {
	req := request(e.Object)
	h.records.get(req.NamespacedName).interrupt(stop{e.Object.GetUID(), ErrDeleted, ErrDeleted})
	q.Add(req)
}

func (objectEvents[T]) Generic(_ context.Context, e event.TypedGenericEvent[T], q queue) {
	q.Add(request(e.Object))
}

// verdict says which hooks may no longer run on obj.
func (h objectEvents[T]) verdict(obj T) stop {
	s := stop{uid: obj.GetUID()}
	_ = protect(func() error { // the pass reports a control function that panics
		if obj.GetDeletionTimestamp() != nil {
			s.apply = ErrDeleted
			if ask(h.hooks.Orphan, obj) {
				s.cleanup = ErrCanceled
			}
		} else if ask(h.hooks.Canceled, obj) {
			s.apply = ErrCanceled
		}
		return nil
	})
	return s
}

// matters asks the operator's own functions about an update.
func (h objectEvents[T]) matters(old, obj T) (yes bool) {
	panicked := protect(func() error {
		yes = h.hooks.differ(old, obj, h.opts.Clock) ||
			h.opts.WakeOn != nil && h.opts.WakeOn.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: obj})
		return nil
	})
	return yes || panicked != nil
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

// refEvents wakes the referrers of an object of the given kind.
func (a *App[T]) refEvents(kind schema.GroupKind) ctrlhandler.EventHandler {
	wake := func(obj client.Object, q queue) {
		for _, req := range a.refs.Referrers(handler.Ref{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}) {
			a.records.get(req.NamespacedName).wake()
			q.Add(req)
		}
	}
	// The initial list needs no lower priority: it is over before the first
	// pass, and so before anything refers to it.
	return ctrlhandler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { wake(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { wake(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion() {
				wake(e.ObjectNew, q)
			}
		},
	}
}
