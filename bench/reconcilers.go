package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/patch"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
)

const (
	finalizerName = "bench.example.com/cleanup"
	ready         = "Ready"
	succeeded     = "Succeeded"
)

// contender is one way to write the same operator.
type contender struct {
	name  string
	build func(manager.Manager, *world) (completer, reconcile.Reconciler, error)
}

// completer is the builder of a controller.
type completer interface {
	Complete(reconcile.Reconciler) error
}

// kit records no Events, since none of its peers does.
func kit() contender {
	return contender{"reconcilekit", func(mgr manager.Manager, w *world) (completer, reconcile.Reconciler, error) {
		things, err := app.New(mgr, app.Hooks[*Thing]{
			Apply:   func(ctx context.Context, t *Thing) (app.Result, error) { return app.Result{}, w.apply(ctx, t) },
			Cleanup: func(_ context.Context, t *Thing) (app.Result, error) { w.cleanup(t); return app.Result{}, nil },
		}, app.Options{Finalizer: finalizerName, Recorder: &events.FakeRecorder{}})
		if err != nil {
			return nil, nil, err
		}
		return things.Builder(), things, nil
	}}
}

func floor() contender   { return peer("the floor", floorPass) }
func careful() contender { return peer("the careful reconciler", carefulPass) }
func flux() contender    { return peer("Flux's patch helper", fluxPass) }

// peer reads from the cache, and is not woken by its own writes.
func peer(name string, pass func(context.Context, client.Client, *world, *Thing) error) contender {
	return contender{name, func(mgr manager.Manager, w *world) (completer, reconcile.Reconciler, error) {
		c := mgr.GetClient()
		b := builder.ControllerManagedBy(mgr).For(&Thing{}, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
		return b, reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			t := &Thing{}
			err := c.Get(ctx, req.NamespacedName, t)
			if err == nil {
				err = pass(ctx, c, w, t)
			}
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}), nil
	}}
}

func markReady(t *Thing) {
	t.Status.ObservedGeneration = t.Generation
	meta.SetStatusCondition(&t.Status.Conditions, metav1.Condition{
		Type: ready, Status: metav1.ConditionTrue, Reason: succeeded, ObservedGeneration: t.Generation,
	})
}

// floorPass is the least that can be done: three bare JSON patches that test
// the UID. It is no operator, since it overwrites others' finalizers and status.
func floorPass(ctx context.Context, c client.Client, w *world, t *Thing) error {
	pinned := func(op string) client.Patch {
		return client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},%s]`, t.UID, op))
	}
	if t.DeletionTimestamp != nil {
		w.cleanup(t)
		return c.Patch(ctx, t, pinned(`{"op":"remove","path":"/metadata/finalizers/0"}`))
	}
	if len(t.Finalizers) == 0 {
		if err := c.Patch(ctx, t, pinned(`{"op":"add","path":"/metadata/finalizers","value":["`+finalizerName+`"]}`)); err != nil {
			return err
		}
	}
	if err := w.apply(ctx, t); err != nil {
		return err
	}
	markReady(t)
	status, err := json.Marshal(t.Status)
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, t, pinned(`{"op":"add","path":"/status","value":`+string(status)+`}`))
}

// carefulPass is plain controller-runtime done well: each patch is locked to
// the version that was read, and an equal status is not written.
func carefulPass(ctx context.Context, c client.Client, w *world, t *Thing) error {
	locked := func(before *Thing) client.Patch {
		return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	}
	held := controllerutil.ContainsFinalizer(t, finalizerName)
	if t.DeletionTimestamp != nil {
		if !held {
			return nil
		}
		w.cleanup(t)
		before := t.DeepCopy()
		controllerutil.RemoveFinalizer(t, finalizerName)
		return c.Patch(ctx, t, locked(before))
	}
	if !held {
		before := t.DeepCopy()
		controllerutil.AddFinalizer(t, finalizerName)
		if err := c.Patch(ctx, t, locked(before)); err != nil {
			return err
		}
	}
	before := t.DeepCopy()
	if err := w.apply(ctx, t); err != nil {
		return err
	}
	markReady(t)
	if equality.Semantic.DeepEqual(before.Status, t.Status) {
		return nil
	}
	return c.Status().Patch(ctx, t, locked(before))
}

// fluxPass patches in a deferred call, with owned conditions and the observed
// generation, as the helper's documentation shows. The serial patcher saves
// the finalizer without spending a reconcile on it.
func fluxPass(ctx context.Context, c client.Client, w *world, t *Thing) (err error) {
	patcher := patch.NewSerialPatcher(t, c)
	defer func() {
		opts := []patch.Option{patch.WithOwnedConditions{Conditions: []string{ready, "Reconciling", "Stalled"}}}
		if err == nil && t.DeletionTimestamp == nil {
			opts = append(opts, patch.WithStatusObservedGeneration{})
		}
		err = errors.Join(err, utilerrors.FilterOut(patcher.Patch(ctx, t, opts...), apierrors.IsNotFound))
	}()
	if t.DeletionTimestamp != nil {
		if controllerutil.RemoveFinalizer(t, finalizerName) {
			w.cleanup(t)
		}
		return nil
	}
	if controllerutil.AddFinalizer(t, finalizerName) {
		if err := patcher.Patch(ctx, t); err != nil {
			return err
		}
	}
	if err := w.apply(ctx, t); err != nil {
		return err
	}
	conditions.MarkTrue(t, ready, succeeded, "")
	return nil
}
