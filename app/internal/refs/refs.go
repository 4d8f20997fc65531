// Package refs watches the objects that a controller's objects refer to.
package refs

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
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
}

// Watcher wakes the referrers of an object that changes. Declare its kinds before
// the controller starts. After that it is safe for concurrent use.
type Watcher struct {
	mgr      manager.Manager
	wake     func(Queue, reconcile.Request)
	kinds    map[schema.GroupKind]watchedKind
	tracker  handler.Tracker
	uncached uncached
}

type watchedKind struct {
	gvk      schema.GroupVersionKind
	object   client.Object     // in the form in which the manager's cache holds it
	optional ctrlsource.Source // or else its own source
}

// New returns a Watcher that calls wake for each referrer of a changed object.
func New(mgr manager.Manager, wake func(Queue, reconcile.Request)) *Watcher {
	return &Watcher{mgr: mgr, wake: wake, kinds: map[schema.GroupKind]watchedKind{}, uncached: uncached{mgr: mgr, wake: wake}}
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
	watched := watchedKind{gvk: gvk, object: kind.Object.DeepCopyObject().(client.Object)}
	if kind.MetadataOnly || kind.Optional {
		watched.object = &metav1.PartialObjectMetadata{}
		watched.object.GetObjectKind().SetGroupVersionKind(gvk)
	}
	if kind.Optional {
		name := controller + "/" + gvk.GroupKind().String()
		filtered, err := source.NewFiltered(w.mgr, name, watched.object, source.FilteredOptions[client.Object]{Optional: true, Trim: trim})
		if err != nil {
			return err
		}
		watched.optional, err = source.New(name, filtered.Informer(), w.events(gvk.GroupKind()), source.Options[client.Object]{Registerer: registerer})
		if err != nil {
			return err
		}
	}
	w.kinds[gvk.GroupKind()] = watched
	return nil
}

// Sources returns what the controller must watch.
func (w *Watcher) Sources() []ctrlsource.Source {
	if len(w.kinds) == 0 {
		return nil
	}
	sources := []ctrlsource.Source{&w.uncached}
	for groupKind, kind := range w.kinds {
		if kind.optional != nil {
			sources = append(sources, kind.optional)
		} else {
			sources = append(sources, ctrlsource.Kind(w.mgr.GetCache(), kind.object, w.events(groupKind)))
		}
	}
	return sources
}

// Track replaces the references of referrer. Any change to them after it returns
// wakes referrer.
func (w *Watcher) Track(ctx context.Context, referrer reconcile.Request, refs []handler.Ref) error {
	w.tracker.Set(referrer.NamespacedName, refs...)
	var missing []missingRef
	var undeclared error
	for _, ref := range refs {
		kind, ok := w.kinds[ref.Kind]
		if !ok {
			undeclared = reconcile.TerminalError(fmt.Errorf("the operator refers to kind %q without watching it; add it to Options.RefKinds", ref.Kind))
		} else if kind.optional == nil && ref.Name != "" && !w.cached(ctx, kind, ref) {
			missing = append(missing, missingRef{ref, kind.gvk.Version})
		}
	}
	return errors.Join(undeclared, w.uncached.track(ctx, referrer, missing))
}

// Forget drops the references of referrer.
func (w *Watcher) Forget(ctx context.Context, referrer reconcile.Request) {
	_ = w.Track(ctx, referrer, nil) // only a reference can fail
}

func (w *Watcher) cached(ctx context.Context, kind watchedKind, ref handler.Ref) bool {
	key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	return w.mgr.GetCache().Get(ctx, key, kind.object.DeepCopyObject().(client.Object), client.UnsafeDisableDeepCopy) == nil
}

func (w *Watcher) events(kind schema.GroupKind) ctrlhandler.EventHandler {
	changed := func(obj client.Object, q Queue) {
		for _, req := range w.tracker.Referrers(handler.Ref{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}) {
			w.wake(q, req)
		}
	}
	// The initial list needs no lower priority: it is over before the first
	// reconcile, and so before anything refers to it.
	return ctrlhandler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q Queue) { changed(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q Queue) { changed(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q Queue) {
			if e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion() {
				changed(e.ObjectNew, q)
			}
		},
	}
}

// trim drops the metadata that is large. An annotation may hold a Secret's data.
func trim(obj client.Object) {
	obj.SetAnnotations(nil)
	obj.SetManagedFields(nil)
}
