// Package refs watches the objects that a controller's objects refer to.
package refs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/source"
)

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Kind is a kind that may be referred to; see app.RefKind.
type Kind struct {
	Object       client.Object
	MetadataOnly bool
	Optional     bool
	WakeOn       predicate.Predicate
}

// Watcher wakes the referrers of an object that changes. Declare its kinds before
// the controller starts. After that it is safe for concurrent use.
type Watcher struct {
	// Observe gets each event, and must deliver it. Set it before the controller starts.
	Observe func(Event)

	mgr      manager.Manager
	wake     func(reconcile.Request)
	kinds    map[schema.GroupKind]watchedKind
	tracker  handler.Tracker
	uncached uncached
}

type watchedKind struct {
	Kind
	gvk    schema.GroupVersionKind
	source ctrlsource.Source
	scope  *atomic.Value // its meta.RESTScopeName, once that is known
	// covers reports whether source is sure to see a change to the object.
	covers func(context.Context, client.ObjectKey) bool
}

// New returns a Watcher that calls wake for each referrer of a changed object.
func New(mgr manager.Manager, wake func(reconcile.Request)) *Watcher {
	kinds := map[schema.GroupKind]watchedKind{}
	w := &Watcher{Observe: Event.Deliver, mgr: mgr, wake: wake, kinds: kinds}
	w.uncached.kinds, w.uncached.observe = kinds, w.observe
	return w
}

// Declare adds a kind. controller names its source, if it needs one of its own.
func (w *Watcher) Declare(kind Kind, controller string, registerer prometheus.Registerer) error {
	gvk, err := apiutil.GVKForObject(kind.Object, w.mgr.GetScheme())
	if err != nil {
		return err
	}
	if _, ok := w.kinds[gvk.GroupKind()]; ok {
		return fmt.Errorf("Options.RefKinds has %s twice", gvk.GroupKind())
	}
	metadataClient, err := metadata.NewForConfigAndClient(w.mgr.GetConfig(), w.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	w.uncached.informers = informers{metadataClient, w.mgr.GetRESTMapper()}
	w.uncached.contents, err = dynamic.NewForConfigAndClient(w.mgr.GetConfig(), w.mgr.GetHTTPClient())
	if err != nil {
		return err
	}

	watched, events := watchedKind{Kind: kind, gvk: gvk, scope: &atomic.Value{}}, w.events(gvk.GroupKind())
	name, opts := controller+"/"+gvk.GroupKind().String(), source.Options[client.Object]{Registerer: registerer}
	switch {
	case kind.Optional:
		empty := &metav1.PartialObjectMetadata{}
		empty.SetGroupVersionKind(gvk)
		var filtered *source.Filtered[client.Object]
		filtered, err = source.NewFiltered[client.Object](w.mgr, name, empty, source.FilteredOptions[client.Object]{Optional: true, Trim: trim})
		if err != nil {
			return err
		}
		watched.source, err = source.New(name, filtered.Informer(), events, opts)
		watched.covers = func(context.Context, client.ObjectKey) bool { return true }
	case kind.MetadataOnly:
		all := &allNamespaces{informer: w.uncached.informers.informer(gvk, metav1.NamespaceAll)}
		all.SyncingSource, err = source.New(name, all.informer, events, opts)
		watched.source = all
		watched.covers = func(context.Context, client.ObjectKey) bool { return !all.forbidden.Load() }
	default:
		empty := kind.Object.DeepCopyObject().(client.Object)
		watched.source = ctrlsource.Kind(w.mgr.GetCache(), empty, events)
		watched.covers = func(ctx context.Context, key client.ObjectKey) bool {
			return w.mgr.GetCache().Get(ctx, key, empty.DeepCopyObject().(client.Object), client.UnsafeDisableDeepCopy) == nil
		}
	}
	w.kinds[gvk.GroupKind()] = watched
	return err
}

// Declared reports whether kind may be referred to.
func (w *Watcher) Declared(kind schema.GroupKind) bool {
	_, ok := w.kinds[kind]
	return ok
}

// Scoped drops the namespace from references to a cluster-scoped kind, as a client does.
// It leaves an optional kind alone, since each question about a missing one costs a request.
func (w *Watcher) Scoped(refs []handler.Ref) []handler.Ref {
	for i, ref := range refs {
		kind, ok := w.kinds[ref.Kind]
		if !ok || kind.Optional || ref.Namespace == "" {
			continue
		}
		if kind.scope.Load() == nil {
			if mapping, err := w.mgr.GetRESTMapper().RESTMapping(ref.Kind, kind.gvk.Version); err == nil {
				kind.scope.Store(mapping.Scope.Name())
			}
		}
		if kind.scope.Load() == meta.RESTScopeNameRoot {
			refs = slices.Clone(refs)
			refs[i].Namespace = ""
		}
	}
	return refs
}

// Sources returns what the controller must watch.
func (w *Watcher) Sources() []ctrlsource.Source {
	if len(w.kinds) == 0 {
		return nil
	}
	sources := []ctrlsource.Source{&w.uncached}
	for _, kind := range w.kinds {
		sources = append(sources, kind.source)
	}
	return sources
}

// Track replaces the references of referrer. Any change to them after it returns
// wakes referrer.
func (w *Watcher) Track(ctx context.Context, referrer reconcile.Request, refs []handler.Ref) error {
	w.tracker.Set(referrer.NamespacedName, refs...)
	var missing []handler.Ref
	var undeclared error
	for _, ref := range refs {
		kind, ok := w.kinds[ref.Kind]
		if !ok {
			undeclared = reconcile.TerminalError(fmt.Errorf("the operator refers to kind %q without watching it; add it to Options.RefKinds", ref.Kind))
		} else if ref.Name != "" && !kind.covers(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}) {
			missing = append(missing, ref)
		}
	}
	return errors.Join(undeclared, w.uncached.track(ctx, referrer, missing))
}

// Expect is Track for a referrer that has had no reconcile. It starts no watch, and does not block.
func (w *Watcher) Expect(referrer reconcile.Request, refs []handler.Ref) {
	w.tracker.Set(referrer.NamespacedName, refs...)
}

// Changed wakes the referrers of an object.
func (w *Watcher) Changed(ref handler.Ref) {
	Event{Ref: ref, Matters: true, tracker: &w.tracker, wake: w.wake}.Deliver()
}

// Event is a change to an object of a declared kind. Old is nil if it has
// appeared, and both Old and New are nil if it has gone.
type Event struct {
	Ref      handler.Ref
	Old, New client.Object
	Matters  bool // to its referrers

	tracker *handler.Tracker
	wake    func(reconcile.Request)
}

// Deliver wakes the referrers, if the event matters.
func (e Event) Deliver() {
	if e.Matters {
		for _, req := range e.tracker.Referrers(e.Ref) {
			e.wake(req)
		}
	}
}

// observe passes on an event of a watch, which serves the referrers in tracker.
func (w *Watcher) observe(tracker *handler.Tracker, kind schema.GroupKind, key client.ObjectKey, e Event) {
	if e.Old != nil {
		if e.Old.GetResourceVersion() == e.New.GetResourceVersion() {
			return // a resync or a relist
		}
		e.Matters = w.kinds[kind].matters(e.Old, e.New)
	}
	e.Ref, e.tracker, e.wake = handler.Ref{Kind: kind, Namespace: key.Namespace, Name: key.Name}, tracker, w.wake
	w.Observe(e)
}

func (w *Watcher) events(kind schema.GroupKind) ctrlhandler.EventHandler {
	observe := func(obj client.Object, e Event) { w.observe(&w.tracker, kind, client.ObjectKeyFromObject(obj), e) }
	return ctrlhandler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ Queue) {
			observe(e.Object, Event{New: e.Object, Matters: !e.IsInInitialList}) // which is over before the first reconcile
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ Queue) { observe(e.Object, Event{Matters: true}) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ Queue) {
			observe(e.ObjectNew, Event{Old: e.ObjectOld, New: e.ObjectNew})
		},
	}
}
