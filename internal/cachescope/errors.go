package cachescope

import (
	"context"
	"reflect"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// OnWatchError has each informer of c, present or future, call f before its handler of watch
// errors. c must not be in use meanwhile. Nothing happens to a cache that [Of] cannot read.
func OnWatchError(c cache.Cache, f toolscache.WatchErrorHandlerWithContext) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		for _, name := range []string{"Cache", "defaultCache", "clusterCache", "caches", "namespaceToCache"} {
			if inner := field(v, name); inner.Kind() == reflect.Map {
				for _, each := range inner.Seq2() {
					walk(each)
				}
			} else if inner.IsValid() {
				walk(inner)
			}
		}
		informers := field(v, "Informers")
		chain(informers, f)
		// An index has made its informer already. Only one of a Go type can fail to decode.
		if typed := field(field(informers, "tracker"), "Structured"); typed.Kind() == reflect.Map {
			for _, entry := range typed.Seq2() {
				chain(field(entry, "Informer"), f)
			}
		}
	}
	walk(reflect.ValueOf(c))
}

// chain puts f before the handler that an informer has, or that a cache gives to new ones.
func chain(holder reflect.Value, f toolscache.WatchErrorHandlerWithContext) {
	slot := field(holder, "watchErrorHandler")
	if !slot.IsValid() || slot.Type() != reflect.TypeOf(f) {
		return
	}
	next := slot.Interface().(toolscache.WatchErrorHandlerWithContext)
	if next == nil {
		next = toolscache.DefaultWatchErrorHandler
	}
	slot.Set(reflect.ValueOf(func(ctx context.Context, r *toolscache.Reflector, err error) {
		f(ctx, r, err)
		next(ctx, r, err)
	}))
}
