package app

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	kithandler "github.com/reconcilekit/reconcilekit/handler"
)

// Records counts the objects that a holds anything for.
func Records[T client.Object](a *App[T]) int { return len(a.records.all()) }

// Events returns the handler of a's own informer.
func Events[T client.Object](a *App[T]) handler.TypedEventHandler[T, reconcile.Request] {
	return objectEvents[T]{a}
}

// SaveAtShutdown returns what a's builder would add to the manager.
func SaveAtShutdown[T client.Object](a *App[T]) manager.RunnableFunc { return a.saveAtShutdown }

// NewQueue makes a's queue, as its controller would.
func NewQueue[T client.Object](a *App[T]) priorityqueue.PriorityQueue[reconcile.Request] {
	a.queue.start("", nil)
	return &a.queue
}

// RetryDelay returns the delay that the queue is to give a request that has just failed.
func RetryDelay[T client.Object](a *App[T], req reconcile.Request) time.Duration {
	return time.Duration(a.records.get(req).retryDelay.Load())
}

// ReferenceChanged is an event of a referenced object.
func ReferenceChanged[T client.Object](a *App[T], ref kithandler.Ref) { a.refs.Changed(ref) }

// Indexed counts what a keeps to answer Referrers, and of held objects.
func Indexed[T client.Object](a *App[T]) int { return a.referrers.Len() + a.holder.Len() }
