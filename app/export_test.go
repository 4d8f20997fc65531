package app

import "sigs.k8s.io/controller-runtime/pkg/client"

// Records counts the objects that a holds anything for.
func Records[T client.Object](a *App[T]) int { return len(a.records.all()) }
