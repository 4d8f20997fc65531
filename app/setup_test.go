package app_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func newError[T client.Object](f *fixture, h app.Hooks[T], opts app.Options) error {
	h.Apply = func(context.Context, T) (app.Result, error) { return app.Result{}, nil }
	_, err := app.New(f.mgr, h, opts)
	return err
}

func TestAMistakeInSetUpIsAnErrorFromNew(t *testing.T) {
	f := newFixture(t)
	f.mgr = f.newManager()
	_, noApply := app.New(f.mgr, hooks{}, app.Options{})
	for want, err := range map[string]error{
		"Apply is required":         noApply,
		"Finalizer is required":     newError(f, hooks{Cleanup: succeed}, app.Options{}),
		`finalizer "a b"`:           newError(f, hooks{}, app.Options{Finalizer: "a b"}),
		"need each other":           newError(f, hooks{Refs: secretRef}, app.Options{}),
		"has no Object":             newError(f, hooks{Refs: secretRef}, app.Options{RefKinds: []app.RefKind{{}}}),
		"set Hooks.Report":          newError(f, app.Hooks[*corev1.Pod]{}, app.Options{}),
		`json:"status"`:             newError(f, app.Hooks[*corev1.Secret]{}, app.Options{}),
		"set Options.For":           newError(f, app.Hooks[*unstructured.Unstructured]{}, app.Options{}),
		"must be a pointer":         newError(f, app.Hooks[client.Object]{}, app.Options{}),
		"For is a nil":              newError(f, app.Hooks[*unstructured.Unstructured]{}, app.Options{For: (*unstructured.Unstructured)(nil)}),
		"[0] has no Object":         newError(f, hooks{Refs: secretRef}, app.Options{RefKinds: []app.RefKind{{Object: (*corev1.Secret)(nil)}}}),
		"has Secret twice":          newError(f, hooks{Refs: secretRef}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}}, {Object: &corev1.Secret{}}}}),
		"Hold needs Hooks.Cleanup":  newError(f, hooks{Refs: secretRef}, app.Options{Finalizer: ours, RefKinds: heldSecrets()}),
		"with a domain":             newError(f, hooks{Refs: secretRef, Cleanup: succeed}, app.Options{Finalizer: "ours", RefKinds: heldSecrets()}),
		"needs a shorter":           newError(f, hooks{Refs: secretRef, Cleanup: succeed}, app.Options{Finalizer: ours + strings.Repeat("s", 55), RefKinds: heldSecrets()}),
		"neither LeaveHandOver":     newError(f, hooks{}, app.Options{OnLeave: 7}),
		"InUse needs Hooks.Cleanup": newError(f, hooks{InUse: subscribers(nil)}, app.Options{}),
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestTheBuilderRefusesAnotherQueue(t *testing.T) {
	f := newFixture(t)
	f.build(hooks{Apply: succeed}, app.Options{})
	another := func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		return nil
	}
	require.ErrorContains(t, f.app.Builder().WithOptions(controller.Options{NewQueue: another}).Complete(f.app), "leave NewQueue unset")
}

func TestAnUnstructuredClusterScopedKindHasTheSameBudget(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	mgr := f.newManager()
	done := func(context.Context, *unstructured.Unstructured) (app.Result, error) { return app.Result{}, nil }
	apply := func(_ context.Context, u *unstructured.Unstructured) (app.Result, error) {
		u.Object["status"] = map[string]any{"count": 3} // an int, on which DeepCopy panics
		return app.Result{}, nil
	}
	a, err := app.New(mgr, app.Hooks[*unstructured.Unstructured]{Apply: apply, Cleanup: done}, app.Options{For: f.Unstructured("Global", ""), Finalizer: ours})
	require.NoError(t, err)
	require.NoError(t, a.Builder().Complete(a))
	testenv.Run(t, mgr.Start)

	u := f.Unstructured("Global", f.Namespace)
	require.NoError(t, f.Other.Create(ctx, u))
	testenv.WaitFor(t, f.Other, u, func(u *unstructured.Unstructured) bool { return status.IsTrue(status.Unstructured(u), status.Ready) })
	require.Subset(t, u.Object["status"], map[string]int64{"observedGeneration": 1, "count": 3})
	require.NoError(t, f.Other.Delete(ctx, u))
	testenv.WaitGone(t, f.Other, u)
	require.Len(t, f.Counter.Requests().For("globals").Writes(), 3)
	for _, r := range f.Counter.Requests().Reads() {
		require.Equal(t, "list", r.Verb)
	}
}
