package app_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// oldWidgets is a cache that also has a Widget of each name that starts with "old".
type oldWidgets struct{ cache.Cache }

func (c oldWidgets) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	if !strings.HasPrefix(key.Name, "old") {
		return c.Cache.Get(ctx, key, into, opts...)
	}
	into.SetNamespace(key.Namespace)
	into.SetName(key.Name)
	return nil
}

func TestAThousandFailuresAreSpreadOutAndAFreshChangeGoesFirst(t *testing.T) {
	const objects = 1000
	f := newFixture(t)
	f.tune = func(o *manager.Options) {
		o.Logger = logr.Discard().WithName("quiet")
		o.NewCache = func(cfg *rest.Config, opts cache.Options) (cache.Cache, error) {
			c, err := cache.New(cfg, opts)
			return oldWidgets{c}, err
		}
	}
	f.build(hooks{
		Report: func(*Widget, app.Outcome) {},
		Apply:  func(context.Context, *Widget) (app.Result, error) { return app.Result{}, errors.New("down") },
	}, app.Options{Backoff: workqueue.NewTypedItemFastSlowRateLimiter[reconcile.Request](time.Second, time.Hour, 1)})

	// The one worker stands still until all objects are queued, and again once all have failed.
	var q workqueue.TypedRateLimitingInterface[reconcile.Request]
	var order list[string]
	var delays list[time.Duration]
	created, fresh := make(chan bool), make(chan bool)
	wait := func(ctx context.Context, c chan bool) {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
	passes := 0
	require.NoError(t, f.app.Builder().WatchesRawSource(source.Func(func(_ context.Context, given workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		q = given
		return nil
	})).Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		wait(ctx, created)
		result, err := f.app.Reconcile(ctx, req)
		order.add(req.Name)
		delays.add(app.RetryDelay(f.app, req))
		if passes++; passes == objects {
			wait(ctx, fresh)
		}
		return result, err
	})))
	testenv.Run(t, f.mgr.Start)
	f.awaitWorkers()
	for i := range objects {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: f.Namespace, Name: fmt.Sprint("old", i)}})
	}
	awaitQueue := func(n int) { f.eventually(func(t *assert.CollectT) { require.Equal(t, n, q.Len()) }) }
	awaitQueue(objects - 1)
	close(created)
	f.eventually(func(t *assert.CollectT) { require.Equal(t, objects, len(delays.all())) })

	var tenths [10]int // of the half second of jitter
	for _, delay := range delays.all() {
		require.True(t, time.Second <= delay && delay < 1500*time.Millisecond, delay)
		tenths[(delay-time.Second)/(50*time.Millisecond)]++
	}
	require.Less(t, slices.Max(tenths[:]), objects/5, "%v", tenths)

	awaitQueue(objects - 1) // every retry is due
	f.Create("w")
	awaitQueue(objects)
	close(fresh)
	f.eventually(func(t *assert.CollectT) { require.Greater(t, len(order.all()), objects) })
	require.Equal(t, "w", order.all()[objects])
}

func TestAnErrorsOwnDelayIsHonoured(t *testing.T) {
	f, throttled := newFixture(t), errors.New("throttled")
	f.startByHand(hooks{
		SyncPeriod: func(*Widget) time.Duration { return time.Minute },
		Apply: func(context.Context, *Widget) (app.Result, error) {
			return app.Result{}, fmt.Errorf("create: %w", app.RetryAfter(throttled, time.Hour))
		},
	}, app.Options{})
	f.Create("w")
	delay := f.pass()
	require.True(t, time.Hour <= delay && delay <= 90*time.Minute, delay)
	require.Equal(t, "create: throttled", message(f.Get("w")))
	require.ErrorIs(t, app.RetryAfter(throttled, time.Hour), throttled)
	require.NoError(t, app.RetryAfter(nil, time.Hour))
}

func TestAWebhooksRefusalIsReportedInItsWordsAndRetried(t *testing.T) {
	for _, code := range []int32{http.StatusNotFound, http.StatusConflict} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			f := newFixture(t)
			var created list[string]
			f.startByHand(hooks{Apply: creating(&created, nil), Cleanup: succeed}, app.Options{})
			deniedOnce := func(write string) {
				words := "no ConfigMap for " + write
				f.denial.Store(new(testfixture.Deny(code, words)))
				require.Positive(t, f.pass(), write)
				require.Contains(t, fmt.Sprint(f.logs.all()), words)
				f.denial.Store(nil)
				require.Zero(t, f.pass(), write)
			}
			f.Create("w")
			deniedOnce("the finalizer")
			require.True(t, isReady(f.Get("w")))
			f.Patch("w", `{"spec":{"size":2}}`)
			deniedOnce("the status")
			require.EqualValues(t, 2, f.Get("w").Status.ObservedGeneration)
			f.Delete("w")
			deniedOnce("the release")
			f.awaitGone()
			require.Len(t, created.all(), 1)
		})
	}
}

func TestAFunctionThatPanicsIsAFailedRun(t *testing.T) {
	for _, culprit := range []string{"Apply", "Validate", "Report", "Paused"} {
		t.Run(culprit, func(t *testing.T) {
			f := newFixture(t)
			trip := func(hook string, w *Widget) {
				if hook == culprit && w.Spec.Size == 2 {
					panic("oops")
				}
			}
			f.start(hooks{
				Validate: func(w *Widget) error { trip("Validate", w); return nil },
				Paused:   func(w *Widget) bool { trip("Paused", w); return false },
				Report:   func(w *Widget, o app.Outcome) { app.ReportConditions(w, o); trip("Report", w) },
				Apply: func(_ context.Context, w *Widget) (app.Result, error) {
					w.Status.Count = w.Spec.Size
					trip("Apply", w)
					return app.Result{}, nil
				},
			}, app.Options{})
			f.Create("w")
			f.await(isReady)
			f.Patch("w", `{"spec":{"size":2}}`)
			if culprit == "Report" { // which cannot report its own panic
				f.eventually(func(t *assert.CollectT) { require.Greater(t, int(f.applies.Load()), 2, "it is retried") })
			} else {
				require.Contains(t, message(f.await(hasReason("Panicked"))), "oops")
			}
			f.eventually(func(t *assert.CollectT) { require.Regexp(t, `"stack"=.*retry_test.go`, fmt.Sprint(f.logs.all())) })
			if culprit == "Apply" {
				require.Equal(t, 2, f.Get("w").Status.Count)
				require.Positive(t, f.outcomeMetrics()["failed"])
			}
			f.Patch("w", `{"spec":{"size":3}}`)
			f.await(isReady) // the one worker and the informer are alive
		})
	}
}

func TestAFailureIsLoggedOnceAndCountsInControllerRuntimesMetric(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		return app.Result{}, app.RetryAfter(errors.New("boom"), time.Hour)
	}}, app.Options{Name: f.Namespace})
	f.Create("w")
	f.requireApplies(1, "the controller's own rate limiter would have retried it")
	require.Equal(t, 1, strings.Count(fmt.Sprint(f.logs.all()), `"error"="boom"`))

	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	var failures float64
	for _, family := range families {
		for _, m := range family.Metric {
			if family.GetName() == "controller_runtime_reconcile_errors_total" && m.Label[0].GetValue() == f.Namespace {
				failures = m.GetCounter().GetValue()
			}
		}
	}
	require.EqualValues(t, 1, failures)
}

func TestTheLongestOfJoinedDelaysCounts(t *testing.T) {
	f := newFixture(t)
	var err error
	f.startByHand(hooks{Apply: func(context.Context, *Widget) (app.Result, error) { return app.Result{}, err }}, app.Options{})
	f.Create("w")
	short, long := app.RetryAfter(errors.New("a"), time.Second), app.RetryAfter(errors.New("b"), time.Hour)
	for _, err = range []error{
		errors.Join(short, long), errors.Join(long, short), app.RetryAfter(long, time.Second),
		fmt.Errorf("%w, %w", short, fmt.Errorf("wrapped: %w", long)), utilerrors.NewAggregate([]error{short, long}),
	} {
		require.GreaterOrEqual(t, f.pass(), time.Hour, err)
	}
}

func TestAFailingHookThatAnnotatesItsObjectKeepsItsDelay(t *testing.T) {
	for name, tc := range map[string]struct {
		err     error
		applies int
	}{
		"RetryAfter": {app.RetryAfter(errors.New("throttled"), time.Hour), 1},
		"back-off":   {errors.New("down"), 2}, // the first change might have mended it
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			h := hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
				if w.Spec.Size == 7 {
					return app.Result{}, nil
				}
				f.Patch("w", fmt.Sprintf(`{"metadata":{"annotations":{"attempt":"%d"}}}`, f.applies.Load()))
				return app.Result{}, tc.err
			}}
			f.start(h, app.Options{Backoff: workqueue.NewTypedItemFastSlowRateLimiter[reconcile.Request](time.Hour, time.Hour, 1)})
			f.Create("w")
			f.await(func(w *Widget) bool { return w.Annotations["attempt"] == fmt.Sprint(tc.applies) })
			for i := range 3 {
				f.Patch("w", fmt.Sprintf(`{"metadata":{"labels":{"labeller":"%d"}}}`, i))
				f.settle()
			}
			f.settle()
			require.EqualValues(t, tc.applies, f.applies.Load())
			f.Patch("w", `{"spec":{"size":7}}`)
			f.await(isReady)
		})
	}
}
