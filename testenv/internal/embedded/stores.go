package embedded

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"
)

// stores has the store of each built-in resource, for the server's own reads
// and writes. It is filled before the first request.
type stores map[string]*registry.Store

// list reads a store's objects; of a namespaced kind, those in the namespace of the request.
func list[L runtime.Object](ctx context.Context, store *registry.Store) (L, error) {
	all, err := store.List(ctx, nil)
	typed, _ := all.(L)
	return typed, err
}

// edit changes a stored object, past its kind's strategy. Of opts, the preconditions and the dry run count.
func edit[T runtime.Object](ctx context.Context, store *registry.Store, name string, opts *metav1.DeleteOptions, change func(T) error) (T, error) {
	out := store.New().(T)
	key, err := store.KeyFunc(ctx, name)
	if err != nil {
		return out, err
	}
	var preconditions storage.Preconditions
	if p := opts.Preconditions; p != nil {
		preconditions = storage.Preconditions{UID: p.UID, ResourceVersion: p.ResourceVersion}
	}
	err = store.Storage.GuaranteedUpdate(ctx, key, out, false, &preconditions, storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
		return obj, change(obj.(T))
	}), dryrun.IsDryRun(opts.DryRun), nil)
	return out, storageerrors.InterpretDeleteError(err, store.DefaultQualifiedResource, name)
}
