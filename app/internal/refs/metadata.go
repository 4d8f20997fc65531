package refs

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/pagedlist"
)

// informers makes informers of metadata that are apart from the manager's cache,
// which would keep the annotations.
type informers struct {
	client metadata.Interface
	mapper meta.RESTMapper
}

func (f informers) informer(kind schema.GroupVersionKind, namespace string) toolscache.SharedIndexInformer {
	informer := toolscache.NewSharedIndexInformer(toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		ListWithContextFunc: pagedlist.Trimming(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			mapping, err := f.mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil {
				return nil, err
			}
			return f.client.Resource(mapping.Resource).Namespace(namespace).List(ctx, opts)
		}, func(obj runtime.Object) { trim(obj.(client.Object)) }),
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (apiwatch.Interface, error) {
			mapping, err := f.mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil {
				return nil, err
			}
			return f.client.Resource(mapping.Resource).Namespace(namespace).Watch(ctx, opts)
		},
	}, f.client), &metav1.PartialObjectMetadata{}, 0, nil)
	// This fails only on an informer that has started.
	_ = informer.SetTransform(func(obj any) (any, error) {
		trim(obj.(client.Object))
		return obj, nil
	})
	return informer
}

// trim drops the metadata that is large. An annotation may hold a Secret's data.
func trim(obj client.Object) {
	obj.SetAnnotations(nil)
	obj.SetManagedFields(nil)
}

// allNamespaces is a source that runs its own informer. It gives up if RBAC forbids
// the first list, as for an operator that has Roles only.
type allNamespaces struct {
	ctrlsource.SyncingSource
	informer  toolscache.SharedIndexInformer
	forbidden atomic.Bool
}

func (s *allNamespaces) Start(ctx context.Context, queue Queue) error {
	ctx, stop := context.WithCancel(ctx)
	// This fails only on an informer that has started, and then so does the source.
	_ = s.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if apierrors.IsForbidden(err) && !s.informer.HasSynced() {
			log.FromContext(ctx).Info("References will be watched in each of their namespaces", "cause", err.Error())
			s.forbidden.Store(true)
			stop()
		} else if ctx.Err() == nil {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		}
	})
	err := s.SyncingSource.Start(ctx, queue) // first, since an informer that has given up takes no handler
	go func() {
		defer stop()
		s.informer.RunWithContext(ctx)
	}()
	return err
}
