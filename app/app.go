package app

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/app/internal/refs"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/app/internal/wake"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// App is a reconcile.Reconciler for objects of type T.
type App[T client.Object] struct {
	mgr   manager.Manager
	hooks Hooks[T]
	opts  Options
	empty T
	gvk   schema.GroupVersionKind

	cache, live client.Reader
	client      client.Client

	refs    *refs.Watcher
	records records[T]
	workers workers
	metrics appMetrics
	tracer  *tracer
}

// New checks hooks and opts, and returns the reconciler. Nothing runs until its
// [App.Builder] is completed.
func New[T client.Object](mgr manager.Manager, hooks Hooks[T], opts Options) (*App[T], error) {
	a := &App[T]{mgr: mgr, hooks: hooks, opts: opts}
	if err := a.setUp(); err != nil {
		return nil, fmt.Errorf("app for %s: %w", reflect.TypeFor[T](), err)
	}
	return a, nil
}

// Builder returns a builder that watches T and its references. Add Owns,
// Watches and controller options to it, and pass the App to its Complete.
//
// An event filter on it applies only to the watches that you add. To leave some
// objects of type T alone, use [Hooks.Manages].
func (a *App[T]) Builder() *builder.Builder {
	// For is there for Owns. The events come from our own handler.
	never := predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	b := builder.ControllerManagedBy(a.mgr).Named(a.opts.Name).
		For(a.newObject(), builder.WithPredicates(never)).
		WatchesRawSource(source.Kind(a.mgr.GetCache(), a.newObject(), objectEvents[T]{a})).
		WatchesRawSource(&a.workers)
	for _, src := range a.refs.Sources() {
		b = b.WatchesRawSource(src)
	}
	return b
}

func (a *App[T]) newObject() T { return clone(a.empty) }

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

func (a *App[T]) setUp() error {
	if a.mgr == nil {
		return errors.New("the manager is nil")
	}
	var err error
	if a.gvk, err = a.setUpKind(); err != nil {
		return err
	}
	a.opts.Name = cmp.Or(a.opts.Name, strings.ToLower(a.gvk.Kind))
	if err := errors.Join(a.setUpHooks(), a.checkFinalizers(), a.setUpRefs()); err != nil {
		return err
	}
	if a.opts.ProgressInterval < 0 {
		return errors.New("Options.ProgressInterval is negative")
	}
	if a.opts.OnLeave != LeaveHandOver && a.opts.OnLeave != LeaveCleanup {
		return errors.New("Options.OnLeave is neither LeaveHandOver nor LeaveCleanup")
	}
	a.opts.ProgressInterval = cmp.Or(a.opts.ProgressInterval, time.Second)
	if a.opts.Clock == nil {
		a.opts.Clock = clock.RealClock{}
	}
	if a.opts.Redact == nil {
		a.opts.Redact = func(s string) string { return s }
	}
	// The manager's client would read an unstructured object live.
	a.cache, a.live, a.client = a.mgr.GetCache(), a.mgr.GetAPIReader(), a.mgr.GetClient()
	if a.opts.FieldManager != "" {
		a.client = client.WithFieldOwner(a.client, a.opts.FieldManager)
	}
	a.records.policy, a.tracer = schedule.NewPolicy(a.opts.Clock, a.opts.Backoff), newTracer(a.opts)
	if a.metrics, err = newMetrics(a.opts.Registerer, a.opts.Name); err != nil {
		return err
	}
	return a.mgr.Add(manager.RunnableFunc(a.saveAtShutdown))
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

func (a *App[T]) setUpRefs() error {
	if (a.hooks.Refs == nil) != (len(a.opts.RefKinds) == 0) {
		return errors.New("Hooks.Refs and Options.RefKinds need each other")
	}
	a.refs = refs.New(a.mgr, func(q queue, req reconcile.Request) { a.wake(q, req, wake.ReferenceChanged) })
	for i, kind := range a.opts.RefKinds {
		if isNil(kind.Object) {
			return fmt.Errorf("Options.RefKinds[%d] has no Object", i)
		}
		if err := a.refs.Declare(refs.Kind(kind), a.opts.Name, a.opts.Registerer); err != nil {
			return fmt.Errorf("Options.RefKinds[%d]: %w", i, err)
		}
	}
	return nil
}

// isNil also sees a nil pointer inside the interface.
func isNil(obj client.Object) bool {
	v := reflect.ValueOf(obj)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
