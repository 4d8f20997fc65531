package app

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/wake"
)

// UrgentQueue lets the events of the watches that you add to the builder pass
// [Hooks.Due], so that a deleted child is made again at once. Set it as the
// NewQueue of the controller's options. It makes controller-runtime's priority queue.
//
// Requests of low priority still wait for Due. Those are the initial list and
// the resyncs, so a restart does not run every object.
func (a *App[T]) UrgentQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	return urgentQueue{
		PriorityQueue: priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
			o.RateLimiter, o.Log = limiter, a.mgr.GetLogger().WithValues("controller", name)
		}),
		note: func(req reconcile.Request) {
			a.records.update(req, func(r *record[T]) { r.wakes.Add(wake.UrgentWatch) })
		},
	}
}

// urgentQueue notes each request that is added for an event.
type urgentQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	note func(reconcile.Request)
}

func (q urgentQueue) Add(req reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, req) }

func (q urgentQueue) AddAfter(req reconcile.Request, delay time.Duration) {
	q.note(req)
	q.PriorityQueue.AddAfter(req, delay)
}

func (q urgentQueue) AddRateLimited(req reconcile.Request) {
	q.note(req)
	q.PriorityQueue.AddRateLimited(req)
}

// AddWithOpts is the only method with which the controller requeues after a reconcile.
func (q urgentQueue) AddWithOpts(opts priorityqueue.AddOpts, reqs ...reconcile.Request) {
	if requeue := opts.After > 0 || opts.RateLimited; !requeue && (opts.Priority == nil || *opts.Priority >= 0) {
		for _, req := range reqs {
			q.note(req)
		}
	}
	q.PriorityQueue.AddWithOpts(opts, reqs...)
}
