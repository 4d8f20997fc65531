package app

import (
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

type (
	workQueue   = workqueue.TypedRateLimitingInterface[reconcile.Request]
	rateLimiter = workqueue.TypedRateLimiter[reconcile.Request]
)

// queue is the controller's queue: controller-runtime's priority queue, which here also
// tells an object's inbox of the operator's watches, and takes retry delays from its schedule.
type queue[T client.Object] struct {
	priorityqueue.PriorityQueue[reconcile.Request] // nil until the controller starts

	records *records[T]
	logger  logr.Logger
	// working is set by the first worker. A controller starts those when all its sources have synced.
	working atomic.Bool
}

// start is the controller's NewQueue.
func (q *queue[T]) start(name string, limiter rateLimiter) workQueue {
	q.PriorityQueue = priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
		o.RateLimiter, o.Log = limiter, q.logger.WithValues("controller", name)
	})
	return q
}

// enqueue queues an object whose inbox has the reason already.
func (q *queue[T]) enqueue(req reconcile.Request, why inbox.Reason) {
	if q.PriorityQueue != nil { // a test may call Reconcile without a controller
		q.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(schedule.Priority(why))}, req)
	}
}

func (q *queue[T]) Add(req reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, req) }

func (q *queue[T]) AddAfter(req reconcile.Request, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: delay}, req)
}

func (q *queue[T]) AddRateLimited(req reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, req)
}

// AddWithOpts serves both the controller and the watches. The controller names a priority and
// a delay, after a reconcile that asked for one. A watch names a low priority for its initial
// list and resyncs, but one with a handler of its own may not.
func (q *queue[T]) AddWithOpts(opts priorityqueue.AddOpts, reqs ...reconcile.Request) {
	delayed := opts.RateLimited || opts.After > 0
	for _, req := range reqs {
		opts := opts
		q.records.update(req, func(r *record[T]) {
			switch requeue := opts.Priority != nil && delayed && r.requeues.Swap(false); {
			case requeue && opts.RateLimited:
				opts.After = time.Duration(r.retryDelay.Swap(0))
				opts.RateLimited = opts.After == 0 // the error is not from the App
			case requeue:
			case opts.Priority != nil && *opts.Priority < 0, !q.working.Load():
				r.inbox.Add(inbox.Resync)
			default:
				r.inbox.Add(inbox.Watch)
			}
		})
		q.PriorityQueue.AddWithOpts(opts, req)
	}
}

func (q *queue[T]) GetWithPriority() (req reconcile.Request, priority int, shutdown bool) {
	q.working.Store(true)
	return q.PriorityQueue.GetWithPriority()
}
