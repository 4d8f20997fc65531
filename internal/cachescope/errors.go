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
	eachInformers(reflect.ValueOf(c), func(informers reflect.Value) {
		chain(informers, f)
		// Only an informer of a Go type can fail to decode.
		eachInformer(informers, "Structured", func(informer reflect.Value) { chain(informer, f) })
	})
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
