package embedded

import (
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	etcdclient "go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// backend gives each resource a storage in etcd. It stands in for upstream's
// factory, whose clients print a warning for each call that is cut off, to a
// logger that cannot be set.
type backend struct {
	endpoint  string
	compactor etcd3.Compactor
	codec     runtime.Codec
	cached    bool // whether a storage gets a watch cache
}

// newBackend compacts etcd's history as kube-apiserver does, until stop is called.
func newBackend(endpoint string) (_ backend, stop func() error, err error) {
	client, err := dial(endpoint)
	if err != nil {
		return backend{}, nil, err
	}
	compactor := etcd3.NewCompactor(client.Client, storagebackend.DefaultCompactInterval, clock.RealClock{}, nil)
	return backend{endpoint: endpoint, compactor: compactor}, func() error { compactor.Stop(); return client.Close() }, nil
}

func dial(endpoint string) (*etcdclient.Client, error) {
	return etcdclient.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
}

func (b backend) with(codec runtime.Codec) backend {
	b.codec = codec
	return b
}

func (b backend) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	return generic.RESTOptions{
		StorageConfig:           storagebackend.NewDefaultConfig("/registry", b.codec).ForResource(resource),
		ResourcePrefix:          resource.Group + "/" + resource.Resource,
		Decorator:               b.open,
		EnableGarbageCollection: true,
	}, nil
}

// open gives the storage a client of its own, since etcd reports a watch's
// progress only once all the watches of its client have caught up.
func (b backend) open(cfg *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	client, err := dial(b.endpoint)
	if err != nil {
		return nil, nil, err
	}
	hangUp := sync.OnceFunc(func() { _ = client.Close() })
	versioner := storage.APIObjectVersioner{}
	store, err := etcd3.New(client, b.compactor, cfg.Codec, newObject, newList, cfg.Prefix, prefix, cfg.GroupResource,
		identity.NewEncryptCheckTransformer(), cfg.LeaseManagerConfig, etcd3.NewDefaultDecoder(cfg.Codec, versioner), versioner)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	if !b.cached {
		return store, hangUp, nil
	}
	watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: store, Versioner: versioner, Codec: cfg.Codec, GroupResource: cfg.GroupResource, EventsHistoryWindow: cfg.EventsHistoryWindow,
		ResourcePrefix: prefix, KeyFunc: key, NewFunc: newObject, NewListFunc: newList, GetAttrsFunc: attrs, IndexerFuncs: triggers, Indexers: indexers,
	})
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	both := cacher.NewCacheDelegator(watchCache, store)
	return both, sync.OnceFunc(func() { both.Stop(); watchCache.Stop(); store.Close(); hangUp() }), nil
}
