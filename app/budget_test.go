package app_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func TestALifeCostsThreeWritesNoReadAndOneApplyForEachChange(t *testing.T) {
	for _, tc := range []struct {
		name                      string
		objects                   int
		contended, readYourWrites bool
	}{
		{"quiet", 20, false, false},
		{"labelled while Apply runs", 300, true, false},
		{"with read-your-writes", 20, true, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, ctx := newFixture(t), t.Context()
			f.tune = func(o *manager.Options) {
				o.Controller.MaxConcurrentReconciles = 8
				o.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: &tc.readYourWrites}
			}
			var created list[string]
			f.start(hooks{
				Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
					if w.Status.ID == "" {
						created.add(w.Name)
						w.Status.ID = "id-" + w.Name
					}
					if !tc.contended || w.Labels["k"] == "v" {
						return app.Result{}, nil
					}
					return app.Result{}, f.Other.Patch(ctx, w.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"k":"v"}}}`)))
				},
				Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
					w.Status.ID = "" // which must not cost a write
					return app.Result{}, nil
				},
			}, app.Options{})

			for i := range tc.objects {
				f.Create(fmt.Sprint("w", i))
			}
			applies := tc.objects
			if tc.contended {
				applies *= 2 // the label reaches a hook too
			}
			awaitAll := func(n int, runs *atomic.Int32, wantRuns int) {
				require.EventuallyWithT(t, func(t *assert.CollectT) {
					require.GreaterOrEqual(t, int(runs.Load()), wantRuns) // before the costly list
					var all testfixture.WidgetList
					require.NoError(t, f.Other.List(ctx, &all, client.InNamespace(f.Namespace)))
					require.Equal(t, n, len(all.Items))
					for _, w := range all.Items {
						require.True(t, isReady(&w) && w.Status.ID == "id-"+w.Name)
					}
				}, 5*patience, 10*tick)
			}
			awaitAll(tc.objects, &f.applies, applies)
			require.NoError(t, f.Other.DeleteAllOf(ctx, &Widget{}, client.InNamespace(f.Namespace)))
			awaitAll(0, &f.cleanups, tc.objects)
			f.stop()

			f.RequireCost(3*tc.objects, 0)
			require.Len(t, created.all(), tc.objects)
			require.EqualValues(t, applies, f.applies.Load())
			require.EqualValues(t, tc.objects, f.cleanups.Load())
			f.requireNoErrorLogged()
		})
	}
}

func TestARestartOverSteadyObjectsWritesNothing(t *testing.T) {
	f := newFixture(t)
	h := hooks{Apply: succeed, Cleanup: succeed}
	f.start(h, app.Options{ReportRunning: true})
	f.Create("w")
	f.await(isReady)
	f.stop()
	f.RequireCost(3, 0) // the finalizer, Running, Ready

	var events recorder
	f.start(h, app.Options{ReportRunning: true, Recorder: &events})
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2, f.applies.Load()) })
	f.stop()
	f.RequireCost(0, 0)
	require.Empty(t, events.all())
}

func TestWithoutCleanupThereIsNoFinalizer(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: succeed}, app.Options{Finalizer: ours, FieldManager: "widgets"})
	f.Create("w")
	w := f.await(isReady)
	require.Empty(t, w.Finalizers)
	require.Equal(t, "widgets", w.ManagedFields[len(w.ManagedFields)-1].Manager)
	f.RequireCost(1, 0)

	f.Replace("w", ours) // as an earlier release left it
	f.Delete("w")
	f.awaitGone()
}

func TestAHookThatKeepsChangingAnAnnotationCostsNoMoreWrites(t *testing.T) {
	f := newFixture(t)
	var created list[string]
	create := creating(&created, nil)
	f.start(hooks{Cleanup: succeed, Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		f.Patch("w", fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, corev1.LastAppliedConfigAnnotation, f.applies.Load()))
		f.Patch("w", fmt.Sprintf(`{"metadata":{"labels":{"labeller":"%d"}}}`, f.applies.Load()))
		return create(ctx, w)
	}}, app.Options{})
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.Greater(t, int(f.applies.Load()), 5) })
	f.Delete("w")
	f.awaitGone()
	f.stop()
	f.RequireCost(3, 0)
	require.Len(t, created.all(), 1)
}
