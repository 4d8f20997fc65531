package cachescope

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

type newInformer = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// ListLatest has each informer of c, present or future, start from the latest version. If the
// server cannot stream a list, an informer otherwise accepts any, and one that is behind may
// show objects that are long gone. c must not be in use meanwhile. Nothing happens to a cache
// that [Of] cannot read.
func ListLatest(c cache.Cache) {
	eachInformers(reflect.ValueOf(c), func(informers reflect.Value) {
		replace(field(informers, "newInformer"), func(next newInformer) newInformer {
			return func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
				return next(latest(lw), obj, resync, indexers)
			}
		})
		for _, form := range []string{"Structured", "Unstructured", "Metadata"} {
			eachInformer(informers, form, func(informer reflect.Value) { replace(field(informer, "listerWatcher"), latest) })
		}
	})
}

// replace changes the value of a field, if there is one of that type.
func replace[T any](slot reflect.Value, change func(T) T) {
	if slot.IsValid() && slot.Type() == reflect.TypeFor[T]() {
		slot.Set(reflect.ValueOf(change(slot.Interface().(T))))
	}
}

func latest(lw toolscache.ListerWatcher) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(lw)
	return toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			if opts.ResourceVersion == "0" {
				opts.ResourceVersion = ""
			}
			return inner.ListWithContext(ctx, opts)
		},
		WatchFuncWithContext: inner.WatchWithContext,
	}, lw)
}
