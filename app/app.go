package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/app/internal/hold"
	"github.com/reconcilekit/reconcilekit/app/internal/referrers"
	"github.com/reconcilekit/reconcilekit/app/internal/refs"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/app/internal/writer"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// App is a reconcile.Reconciler for objects of type T.
type App[T client.Object] struct {
	mgr   manager.Manager
	hooks Hooks[T]
	opts  Options
	empty T
	gvk   schema.GroupVersionKind
	cache cache.Cache

	writes     writer.Config[T]
	stopWrites func() // starts the time that writes have left
	records    records[T]
	queue      queue[T]
	refs       *refs.Watcher
	referrers  referrers.Index
	holder     *hold.Holder // nil without a finalizer or references
	instruments
}

// New checks hooks and opts, and returns the reconciler. Nothing runs until its
// [App.Builder] is completed.
func New[T client.Object](mgr manager.Manager, hooks Hooks[T], opts Options) (*App[T], error) {
	a := &App[T]{mgr: mgr, hooks: hooks, opts: opts}
	err := a.setUp()
	if err != nil {
		return nil, fmt.Errorf("app for %s: %w", reflect.TypeFor[T](), err)
	}
	return a, nil
}

// Builder returns a builder that watches T and its references. Add your own watches to it,
// and pass the App to its Complete.
func (a *App[T]) Builder() *Builder {
	// For is there for Owns. The events come from our own handler.
	never := predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	inner := builder.ControllerManagedBy(a.mgr).Named(a.opts.Name).
		For(a.newObject(), builder.WithPredicates(never)).
		WatchesRawSource(source.Kind(a.cache, a.newObject(), objectEvents[T]{a}))
	for _, src := range a.refs.Sources() {
		inner.WatchesRawSource(src)
	}
	if a.writes.CleanUpOnLeave {
		inner.WatchesRawSource(source.Func(a.startFindingLeft))
	}
	all := a.mgr.GetControllerOptions()
	workers := cmp.Or(all.GroupKindConcurrency[a.gvk.GroupKind().String()], all.MaxConcurrentReconciles, defaultWorkers)
	return &Builder{inner: inner, workers: workers, newQueue: a.queue.start, built: a.addToManager}
}

// Synced is a readiness check. It fails until every watch of the controller has
// synced, those that you added to the builder too. A standby replica starts no
// controller, and is ready once the manager's cache has synced.
// The [Builder] adds it to the manager where that is safe; see docs/app-observability.md.
func (a *App[T]) Synced(r *http.Request) error {
	if a.queue.working.Load() {
		return nil
	}
	select {
	case <-a.mgr.Elected():
		return fmt.Errorf("the watches of controller %s have not synced", a.opts.Name)
	default:
	}
	ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
	defer cancel()
	if !a.cache.WaitForCacheSync(ctx) {
		return errors.New("the manager's cache has not synced")
	}
	return nil
}

// mayServeConversion reports whether the scheme has several versions of a custom kind.
func mayServeConversion(scheme *runtime.Scheme) bool {
	for gvk, t := range scheme.AllKnownTypes() {
		if !strings.HasPrefix(t.PkgPath(), "k8s.io/") && len(scheme.VersionsForGroupKind(gvk.GroupKind())) > 1 {
			return true
		}
	}
	return false
}

// addToManager adds what goes with the App's controller.
func (a *App[T]) addToManager(c manager.LeaderElectionRunnable) error {
	prepareCache(a.mgr)
	// A watch waits for the whole cache, that may wait for a conversion webhook, and
	// a Service sends no request to an unready Pod.
	if !mayServeConversion(a.mgr.GetScheme()) {
		_ = a.mgr.AddReadyzCheck(a.opts.Name+"-synced", a.Synced) // it fails only if the manager has started
	}
	// The manager must run these together with the controller, also one that needs no Lease.
	type withController struct {
		manager.RunnableFunc
		manager.LeaderElectionRunnable
	}
	err := a.mgr.Add(withController{a.saveAtShutdown, c})
	if err != nil || a.holder == nil {
		return err
	}
	return a.mgr.Add(withController{a.releaseHeld, c})
}

func (a *App[T]) controlsOf(obj T) controls {
	return readControls(&a.hooks, obj, a.opts.OnLeave, a.writes.HasFinalizer(obj))
}

func (a *App[T]) newObject() T { return clone(a.empty) }

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

func (a *App[T]) setUp() error {
	if a.mgr == nil {
		return errors.New("the manager is nil")
	}
	var err error
	a.gvk, err = a.setUpKind()
	if err != nil {
		return err
	}
	a.opts.Name = cmp.Or(a.opts.Name, strings.ToLower(a.gvk.Kind))
	err = errors.Join(a.setUpHooks(), a.setUpOptions(), a.checkFinalizers(), a.setUpRefs(), a.checkHold())
	if err != nil {
		return err
	}
	a.metrics, err = newMetrics(a.opts.Registerer, a.opts.Name, a.hooks.InUse != nil)
	if err != nil {
		return err
	}
	// The manager's client would read an unstructured object live.
	a.cache = a.mgr.GetCache()
	a.writes = writer.Config[T]{
		Client: a.mgr.GetClient(), Live: a.mgr.GetAPIReader(), Empty: a.empty,
		Finalizer: a.opts.Finalizer, FormerFinalizers: a.opts.FormerFinalizers,
		CleanUpOnLeave: a.opts.OnLeave == LeaveCleanup, Observe: a.observeWrite,
	}
	a.writes.Stopped, a.stopWrites = lastWrites(a.mgr)
	if a.opts.FieldManager != "" {
		a.writes.Client = client.WithFieldOwner(a.writes.Client, a.opts.FieldManager)
	}
	a.records.writes, a.records.policy = &a.writes, &schedule.Policy{Clock: a.opts.Clock, Backoff: a.opts.Backoff}
	a.queue.records, a.queue.logger = &a.records, a.mgr.GetLogger()
	return a.setUpHolder()
}

func (a *App[T]) setUpOptions() error {
	o := &a.opts
	if o.ProgressInterval < 0 {
		return errors.New("Options.ProgressInterval is negative")
	}
	if o.OnLeave != LeaveHandOver && o.OnLeave != LeaveCleanup {
		return errors.New("Options.OnLeave is neither LeaveHandOver nor LeaveCleanup")
	}
	o.ProgressInterval = cmp.Or(o.ProgressInterval, time.Second)
	if o.Backoff == nil {
		o.Backoff = schedule.DefaultBackoff()
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	if o.Recorder == nil {
		o.Recorder = a.mgr.GetEventRecorder(o.Name)
	}
	if o.TracerProvider != nil {
		a.tracer = o.TracerProvider.Tracer("github.com/reconcilekit/reconcilekit/app")
	}
	a.redact = o.Redact
	if a.redact == nil {
		a.redact = func(s string) string { return s }
	}
	return nil
}

func (a *App[T]) setUpKind() (gvk schema.GroupVersionKind, err error) {
	if t := reflect.TypeFor[T](); t.Kind() != reflect.Pointer {
		return gvk, errors.New("the type must be a pointer to an API struct")
	} else if a.opts.For == nil {
		a.empty = reflect.New(t.Elem()).Interface().(T)
	} else if isNil(a.opts.For) {
		return gvk, fmt.Errorf("Options.For is a nil %T", a.opts.For)
	} else if obj, ok := a.opts.For.(T); ok {
		a.empty = clone(obj)
	} else {
		return gvk, fmt.Errorf("Options.For is a %T", a.opts.For)
	}
	gvk, err = apiutil.GVKForObject(a.empty, a.mgr.GetScheme())
	if err != nil {
		return gvk, fmt.Errorf("add the type to the manager's scheme or, if it is unstructured, set Options.For: %w", err)
	}
	if !statusdiff.Has(a.empty) {
		return gvk, errors.New(`the type has no field tagged json:"status"`)
	}
	return gvk, nil
}

func (a *App[T]) setUpHooks() error {
	if a.hooks.Apply == nil {
		return errors.New("Hooks.Apply is required")
	}
	if a.hooks.InUse != nil && a.hooks.Cleanup == nil {
		return errors.New("Hooks.InUse needs Hooks.Cleanup, without which no finalizer keeps the object")
	}
	if a.hooks.Report != nil {
		return nil
	}
	if _, ok := reportable(a.empty); !ok {
		return errors.New("give the type GetConditions, SetConditions and SetObservedGeneration methods, or set Hooks.Report")
	}
	a.hooks.Report = func(obj T, o Outcome) {
		r, _ := reportable(obj)
		ReportConditions(r, o)
	}
	return nil
}

func (a *App[T]) checkFinalizers() error {
	if a.opts.Finalizer == "" {
		if a.hooks.Cleanup != nil || len(a.opts.FormerFinalizers) > 0 {
			return errors.New("Options.Finalizer is required with Cleanup or former finalizers")
		}
		return nil
	}
	for _, name := range append([]string{a.opts.Finalizer}, a.opts.FormerFinalizers...) {
		if problems := validation.IsQualifiedName(name); len(problems) > 0 {
			return fmt.Errorf("finalizer %q: %s", name, strings.Join(problems, "; "))
		}
	}
	return nil
}

// isNil also sees a nil pointer inside the interface.
func isNil(obj client.Object) bool {
	v := reflect.ValueOf(obj)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
