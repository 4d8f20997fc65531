package refs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/watchhealth"
	"github.com/reconcilekit/reconcilekit/handler"
)

// syncTimeout bounds how long a new watch holds up a reconcile.
const syncTimeout = 10 * time.Second

// uncached watches the references that the source of their kind may not see. An object
// that the manager's cache lacks may not exist, or a selector may hide it; a cache does
// not say which.
//
// There is one informer for each kind and namespace, for as long as some reference needs
// it. A Role in that namespace is enough for it. It keeps only metadata, unless a predicate needs more.
type uncached struct {
	informers informers
	contents  dynamic.Interface
	kinds     map[schema.GroupKind]watchedKind
	observe   func(*handler.Tracker, schema.GroupKind, client.ObjectKey, Event)
	tracker   handler.Tracker

	mu        sync.Mutex
	ctx       context.Context // the controller's, and nil until it starts
	watches   map[scope]*watch
	referrers map[reconcile.Request][]scope
}

type scope struct {
	kind      schema.GroupVersionKind
	namespace string
}

type watch struct {
	referrers int
	stop      context.CancelFunc
	// starting ends once the informer has synced, has failed, or has taken too long.
	starting context.Context
}

func (*uncached) String() string { return "references that are not cached" }

// Start makes uncached a source.
func (u *uncached) Start(ctx context.Context, _ Queue) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	// A user's reference to a forbidden namespace must not make the operator unready.
	u.ctx = watchhealth.Ignore(ctx)
	u.watches, u.referrers = map[scope]*watch{}, map[reconcile.Request][]scope{}
	return nil
}

// track replaces the missing references of referrer, and waits until they are watched.
func (u *uncached) track(ctx context.Context, referrer reconcile.Request, missing []handler.Ref) error {
	var scopes []scope
	for _, ref := range missing {
		if s := (scope{u.kinds[ref.Kind].gvk, ref.Namespace}); !slices.Contains(scopes, s) {
			scopes = append(scopes, s)
		}
	}
	u.tracker.Set(referrer.NamespacedName, missing...)
	watches, err := u.use(referrer, scopes)
	for _, w := range watches {
		select {
		case <-w.starting.Done():
		case <-ctx.Done():
		}
	}
	return err
}

// use starts the watches that referrer is the first to need, and stops those that
// it was the last to need.
func (u *uncached) use(referrer reconcile.Request, scopes []scope) (watches []*watch, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ctx == nil {
		return nil, nil
	}
	for i, s := range scopes {
		w := u.watches[s]
		if w == nil {
			w, err = u.start(s)
			if err != nil {
				scopes, err = scopes[:i], fmt.Errorf("watch the references to %s: %w", s.kind.Kind, err)
				break
			}
			u.watches[s] = w
		}
		w.referrers++
		watches = append(watches, w)
	}
	for _, s := range u.referrers[referrer] {
		w := u.watches[s]
		w.referrers--
		if w.referrers == 0 {
			w.stop()
			delete(u.watches, s)
		}
	}
	delete(u.referrers, referrer)
	if len(scopes) > 0 {
		u.referrers[referrer] = scopes
	}
	return watches, err
}

func (u *uncached) start(s scope) (*watch, error) {
	mapping, err := u.informers.mapper.RESTMapping(s.kind.GroupKind(), s.kind.Version)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(u.ctx)
	starting, started := context.WithTimeout(ctx, syncTimeout)
	w := &watch{stop: stop, starting: starting}
	possible := s.namespace == ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		// The text is a user's, and the metadata client would put it in a path as it is.
		possible = len(validation.IsDNS1123Label(s.namespace)) == 0
	}
	if !possible {
		started() // no object can have such a name
		return w, nil
	}

	kind, informer := u.kinds[s.kind.GroupKind()], u.informers.informer(s.kind, s.namespace)
	if kind.needsContents() {
		objects := u.contents.Resource(mapping.Resource).Namespace(s.namespace)
		informer = toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
				return objects.List(ctx, opts)
			},
			WatchFuncWithContext: objects.Watch,
		}, &unstructured.Unstructured{}, 0, nil)
	}
	// This fails only on an informer that has started.
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		started()
		if ctx.Err() == nil {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		}
	})
	observe := func(obj any, e Event) {
		if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
			u.observe(&u.tracker, s.kind.GroupKind(), name.AsNamespacedName(), e)
		}
	}
	registration, _ := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, initial bool) {
			// A reconcile that is still waiting has yet to read the initial objects.
			observe(obj, Event{New: obj.(client.Object), Matters: !initial || starting.Err() != nil})
		},
		UpdateFunc: func(old, obj any) { observe(obj, Event{Old: old.(client.Object), New: obj.(client.Object)}) },
		DeleteFunc: func(obj any) { observe(obj, Event{Matters: true}) },
	})
	go informer.RunWithContext(ctx)
	go func() {
		defer started()
		toolscache.WaitFor(starting, "", registration.HasSyncedChecker())
	}()
	return w, nil
}
