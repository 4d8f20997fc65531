package app

import (
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Records counts the objects that a holds anything for.
func Records[T client.Object](a *App[T]) int { return len(a.records.all()) }

// Events returns the handler of a's own informer.
func Events[T client.Object](a *App[T]) handler.TypedEventHandler[T, reconcile.Request] {
	return objectEvents[T]{a}
}
