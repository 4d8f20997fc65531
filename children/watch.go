package children

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/decoding"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// watches has a cache of its own, so that its selector hides nothing from the
// manager's client.
type watches struct {
	versions versions
	store    *store.Store
	renewed  func() // called with each new watch, so every few minutes
	// consistent makes the first list show all earlier writes.
	consistent bool

	mgr    cluster.Cluster
	kinds  kinds
	cache  cache.Cache
	syncs  []toolscache.DoneChecker
	queue  atomic.Pointer[queue]
	synced atomic.Bool
}

func newWatches(mgr cluster.Cluster, ks kinds, v versions, s *store.Store, renewed func()) (w *watches, err error) {
	w = &watches{versions: v, store: s, renewed: renewed, mgr: mgr, kinds: ks}
	check, _ := decoding.AddCheck(mgr, "decoding-children-"+strings.ToLower(v.marks.OwnerKind.Kind)+"."+v.marks.Domain)
	opts := cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: v.selector,
		DefaultTransform: func(item any) (any, error) {
			if obj, ok := item.(client.Object); ok {
				return v.trim(obj), nil
			}
			return item, nil
		},
		DefaultWatchErrorHandler: func(ctx context.Context, r *toolscache.Reflector, err error) {
			check.Failed(ctx, r, err)
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		},
		NewInformer: w.newInformer,
	}
	if len(ks.namespaces) > 0 {
		opts.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range ks.namespaces {
			opts.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	w.cache, err = cache.New(mgr.GetConfig(), opts)
	return w, err
}

func (w *watches) Start(ctx context.Context, q queue) error {
	if !w.queue.CompareAndSwap(nil, &q) {
		return errors.New("the source of a children.Applier can serve only one controller")
	}
	for _, k := range w.kinds.all {
		if k.optional != nil {
			w.syncs = append(w.syncs, k.optional)
			go w.follow(ctx, k)
			continue
		}
		synced, err := w.add(ctx, k)
		if err != nil {
			return err
		}
		w.syncs = append(w.syncs, synced)
	}
	go w.run(ctx)
	return nil
}

// add watches a kind. Once the cache has started, it waits for the list.
func (w *watches) add(ctx context.Context, k *kind) (toolscache.DoneChecker, error) {
	informer, err := w.cache.GetInformer(ctx, k.newObject(client.ObjectKey{}))
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(w.events(k))
	if err != nil {
		return nil, err
	}
	return registration.HasSyncedChecker(), nil
}

// run learns what each kind declares before any child is judged.
func (w *watches) run(ctx context.Context) {
	for _, k := range w.kinds.all {
		if k.optional != nil {
			continue
		}
		backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 10 * time.Second, Steps: math.MaxInt}
		ended := retry.OnError(ctx, backoff, func(err error) bool {
			log.FromContext(ctx).Error(err, "Could not list a kind of children", "kind", k.gvk.Kind)
			return true
		}, func() error { return k.learnColumns(ctx, w.mgr, w.kinds.namespaces) })
		if ended != nil {
			return
		}
	}
	if err := w.cache.Start(ctx); err != nil {
		log.FromContext(ctx).Error(err, "The watches of the children have stopped")
	}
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
func (w *watches) newInformer(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	inner := toolscache.ToListerWatcherWithContext(lw)
	k, _ := w.kinds.of(obj.(client.Object)) // the cache has no other
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			if w.consistent && opts.ResourceVersion == "0" {
				opts.ResourceVersion = ""
			}
			list, err := w.versions.listPage(ctx, inner, obj, opts)
			if err == nil {
				w.store.Listed()
			} else if apierrors.IsNotFound(err) {
				k.optional.doubt()
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			w.renewed()
			events, err := inner.WatchWithContext(ctx, opts)
			if err == nil && opts.SendInitialEvents != nil && *opts.SendInitialEvents {
				w.store.Listed()
			} else if apierrors.IsNotFound(err) {
				k.optional.doubt()
			}
			return events, err
		},
	}, obj, resync, indexers)
}

func (w *watches) events(k *kind) toolscache.ResourceEventHandler {
	observe := func(item any, e store.Event) {
		if last, missed := item.(toolscache.DeletedFinalStateUnknown); missed {
			item, e.Missed = last.Obj, true
		}
		if obj, ok := item.(client.Object); ok {
			e.Version = w.versions.of(k, obj)
			w.store.Observe(marks.NameOf(k.gvk.GroupKind(), obj), e)
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(item any, initial bool) { observe(item, store.Event{Initial: initial && !w.synced.Load()}) },
		UpdateFunc: func(_, item any) { observe(item, store.Event{}) },
		DeleteFunc: func(item any) { observe(item, store.Event{Deleted: true}) },
	}
}
