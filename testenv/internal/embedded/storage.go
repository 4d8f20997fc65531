package embedded

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

// quietOptions makes each storage a [quietStorage].
type quietOptions struct{ generic.RESTOptionsGetter }

func (q quietOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := q.RESTOptionsGetter.GetRESTOptions(resource, example)
	newStorage := opts.Decorator
	opts.Decorator = func(cfg *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		s, destroy, err := newStorage(cfg, prefix, key, newObject, newList, attrs, triggers, indexers)
		return quietStorage{s}, destroy, err
	}
	return opts, err
}

// quietStorage finishes the calls that it has begun. Upstream's etcd client
// prints a warning for each one that is canceled, to a logger that cannot be set.
type quietStorage struct{ storage.Interface }

func whole(ctx context.Context, call func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return call(context.WithoutCancel(ctx))
}

func (s quietStorage) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	return whole(ctx, func(ctx context.Context) error { return s.Interface.Create(ctx, key, obj, out, ttl) })
}

func (s quietStorage) Get(ctx context.Context, key string, opts storage.GetOptions, out runtime.Object) error {
	return whole(ctx, func(ctx context.Context) error { return s.Interface.Get(ctx, key, opts, out) })
}

func (s quietStorage) GetList(ctx context.Context, key string, opts storage.ListOptions, out runtime.Object) error {
	return whole(ctx, func(ctx context.Context) error { return s.Interface.GetList(ctx, key, opts, out) })
}

func (s quietStorage) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	pre *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return whole(ctx, func(ctx context.Context) error {
		return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, pre, update, cached)
	})
}

func (s quietStorage) Delete(ctx context.Context, key string, out runtime.Object, pre *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, opts storage.DeleteOptions,
) error {
	return whole(ctx, func(ctx context.Context) error { return s.Interface.Delete(ctx, key, out, pre, validate, cached, opts) })
}
