package children

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source returns the watches of the children. Pass it to WatchesRawSource of the
// owner's controller, in place of Owns. It requeues an owner when a child is
// edited or deleted, or its readiness changes, but not for the Applier's own
// writes. The other methods work once that controller has started.
func (a *Applier) Source() source.SyncingSource { return a.watches }

// watches has a cache of its own, so that its selector hides nothing from the
// manager's client.
type watches struct {
	cache    cache.Cache
	handlers map[client.Object]toolscache.ResourceEventHandler
	syncs    []toolscache.DoneChecker
	queue    atomic.Pointer[queue]
	synced   atomic.Bool
}

func (a *Applier) setUpWatches(mgr cluster.Cluster) (err error) {
	w := &watches{handlers: map[client.Object]toolscache.ResourceEventHandler{}}
	a.watches, a.store = w, store.New(func(owner types.NamespacedName) { w.requeue(owner, 0) })
	opts := cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: a.selector,
		DefaultTransform: func(item any) (any, error) {
			if obj, ok := item.(client.Object); ok {
				return a.trim(obj), nil
			}
			return item, nil
		},
		NewInformer: a.newInformer,
	}
	if len(a.namespaces) > 0 {
		opts.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range a.namespaces {
			opts.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	if w.cache, err = cache.New(mgr.GetConfig(), opts); err != nil {
		return err
	}
	for _, k := range a.kinds {
		w.handlers[k.newObject(client.ObjectKey{})] = a.events(k)
	}
	return nil
}

func (w *watches) Start(ctx context.Context, q queue) error {
	if !w.queue.CompareAndSwap(nil, &q) {
		return errors.New("the source of a children.Applier can serve only one controller")
	}
	for empty, handler := range w.handlers {
		informer, err := w.cache.GetInformer(ctx, empty)
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return err
		}
		w.syncs = append(w.syncs, registration.HasSyncedChecker())
	}
	go func() {
		if err := w.cache.Start(ctx); err != nil {
			log.FromContext(ctx).Error(err, "The watches of the children have stopped")
		}
	}()
	return nil
}

func (w *watches) WaitForSync(ctx context.Context) error {
	w.synced.Store(toolscache.WaitFor(ctx, "", w.syncs...))
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && !w.synced.Load() {
		return fmt.Errorf("the watches of the children did not sync; check the right to list and watch each of Options.Kinds: %w", ctx.Err())
	}
	return nil
}

func (w *watches) String() string { return "children" }

func (w *watches) requeue(owner types.NamespacedName, after time.Duration) {
	(*w.queue.Load()).AddAfter(reconcile.Request{NamespacedName: owner}, after)
}

// newInformer tells the store of each new list, which an informer does not.
func (a *Applier) newInformer(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	inner := toolscache.ToListerWatcherWithContext(lw)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			list, err := a.listPage(ctx, inner, obj, opts)
			if err == nil {
				a.store.Listed()
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			a.repeats.expire(time.Now()) // a watch is renewed every few minutes
			a.awaited.expire()
			w, err := inner.WatchWithContext(ctx, opts)
			if err == nil && opts.SendInitialEvents != nil && *opts.SendInitialEvents {
				a.store.Listed()
			}
			return w, err
		},
	}, obj, resync, indexers)
}

func (a *Applier) events(k *kind) toolscache.ResourceEventHandler {
	observe := func(item any, e store.Event) {
		if last, missed := item.(toolscache.DeletedFinalStateUnknown); missed {
			item, e.Missed = last.Obj, true
		}
		if obj, ok := item.(client.Object); ok {
			e.Version = a.version(k, obj)
			a.store.Observe(store.Key{Kind: k.gvk.GroupKind(), NamespacedName: client.ObjectKeyFromObject(obj)}, e)
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(item any, initial bool) { observe(item, store.Event{Initial: initial}) },
		UpdateFunc: func(_, item any) { observe(item, store.Event{}) },
		DeleteFunc: func(item any) { observe(item, store.Event{Deleted: true}) },
	}
}

func (a *Applier) version(k *kind, obj client.Object) *store.Version {
	v := &store.Version{Object: obj, Watched: a.selector.Matches(labels.Set(obj.GetLabels()))}
	if secret, ok := obj.(*hashedSecret); ok {
		v.Object, v.Data = secret.PartialObjectMetadata, secret.data
	}
	v.Readiness = readiness.Of(v.Object, k.gvk, k.check)
	v.OwnerID, v.Owner = a.marks.Candidate(obj, k.gvk.GroupKind())

	// A sum does not depend on the order of a map.
	add := func(name, value string) { v.Digest += maphash.Comparable(a.seed, [2]string{name, value}) }
	add("uid", string(obj.GetUID()))
	add("label", obj.GetLabels()[a.marks.Key(marks.Owner)])
	add("owner", v.OwnerID)
	if set := fields.Entries(obj.GetManagedFields()).Applied(a.manager); set != nil {
		add("applied", set.GetRawString())
	}
	for key, value := range obj.GetAnnotations() {
		if marks.IsMark(key) && strings.HasPrefix(key, a.marks.Domain) {
			add(key, value)
		}
	}
	for _, ref := range obj.GetOwnerReferences() {
		add("reference", string(ref.UID))
	}
	for _, hash := range v.Data {
		v.Digest += hash
	}
	v.Digest += maphash.Comparable(a.seed, [2]bool{v.Watched, obj.GetDeletionTimestamp() != nil})
	return v
}
