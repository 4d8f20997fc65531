package app_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// requireApplies waits for the nth run, and shows that no further one is queued.
func (f *fixture) requireApplies(n int, why string) {
	f.T.Helper()
	f.eventually(func(t *assert.CollectT) { require.GreaterOrEqual(t, int(f.applies.Load()), n, why) })
	f.settle() // behind the reconcile, whose write is then on its way to the informer
	f.settle() // behind that write
	require.EqualValues(f.T, n, f.applies.Load(), why)
}

func TestOnlyRealChangesWakeAnObject(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{
		Apply:      func(_ context.Context, w *Widget) (app.Result, error) { w.Status.Count++; return app.Result{}, nil },
		Cleanup:    succeed,
		RunRequest: app.AnnotationValue[*Widget]("run"),
		SyncPeriod: app.AnnotationDuration[*Widget]("period", 0),
	}, app.Options{})
	f.Create("w")
	f.requireApplies(1, "creation")
	var owner corev1.Namespace
	require.NoError(t, f.Other.Get(t.Context(), client.ObjectKey{Name: "default"}, &owner))
	for _, tc := range []struct {
		patch   string
		applies int
	}{
		{`{"metadata":{"finalizers":["` + ours + `","` + theirs + `"]}}`, 1},
		{`{"status":{"phase":"Up"}}`, 1},
		{`{"spec":{"size":2}}`, 2},
		{`{"metadata":{"annotations":{"run":"1"}}}`, 3},
		{`{"metadata":{"annotations":{"period":"1h"}}}`, 4},
		{`{"metadata":{"finalizers":null}}`, 5},
		{`{"metadata":{"labels":{"k":"v"}}}`, 6},
		{`{"metadata":{"annotations":{"k":"v"}}}`, 7},
		{`{"metadata":{"labels":null}}`, 8},
		{`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"default","uid":"` + string(owner.UID) + `"}]}}`, 9},
	} {
		f.Patch("w", tc.patch)
		f.requireApplies(tc.applies, tc.patch)
	}
	require.Equal(t, []string{ours}, f.Get("w").Finalizers)
}

func TestOurOwnWritesNeverWakeAnObjectEvenUnderAWidePredicate(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Cleanup: succeed, Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		return app.Result{}, reconcile.TerminalError(fmt.Errorf("attempt %d", f.applies.Load()))
	}}, app.Options{WakeOn: predicate.ResourceVersionChangedPredicate{}})
	f.Create("w")
	f.requireApplies(1, "the finalizer and the status are ours")
	for i := range 5 {
		f.Patch("w", fmt.Sprintf(`{"status":{"count":%d}}`, i+1))
		f.requireApplies(i+2, "another writer's status is not")
	}
}

func TestAnErrorTextThatChangesStillBacksOff(t *testing.T) {
	f := newFixture(t)
	var runs list[time.Time]
	f.start(hooks{Apply: func(context.Context, *Widget) (app.Result, error) {
		runs.add(time.Now())
		return app.Result{}, fmt.Errorf("attempt %d", f.applies.Load())
	}}, app.Options{})
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.GreaterOrEqual(t, len(runs.all()), 6) })
	for i, at := range runs.all()[:5] {
		// A lower bound, which no load on the machine can break.
		require.GreaterOrEqual(t, runs.all()[i+1].Sub(at), 50*time.Millisecond<<i)
	}
}

func secretRef(w *Widget) []handler.Ref {
	return []handler.Ref{{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: w.Namespace, Name: w.Spec.Secret}}
}

func TestAReferenceWakesItsReferrerWhateverTheFilterOrDue(t *testing.T) {
	f := newFixture(t)
	f.Create("w")
	f.Patch("w", `{"spec":{"secret":"s"}}`)
	f.build(hooks{
		Refs: secretRef,
		Due:  nextYear,
		Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
			var s corev1.Secret
			err := f.mgr.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Spec.Secret}, &s)
			w.Status.ID = string(s.Data["k"])
			return app.Result{}, client.IgnoreNotFound(err)
		},
		Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
			err := f.mgr.GetAPIReader().Get(t.Context(), client.ObjectKey{Namespace: w.Namespace, Name: w.Spec.Secret}, &corev1.Secret{})
			return app.Result{Waiting: err == nil, RequeueAfter: time.Hour}, nil
		},
	}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true}}})
	require.NoError(t, f.app.Builder().WithEventFilter(predicate.GenerationChangedPredicate{}).Complete(f.app))
	testenv.Run(t, f.mgr.Start)
	f.await(isReady)

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "s"}, StringData: map[string]string{"k": "1"}}
	require.NoError(t, f.Other.Create(t.Context(), secret))
	f.await(func(w *Widget) bool { return w.Status.ID == "1" })
	secret.Data["k"] = []byte("2")
	require.NoError(t, f.Other.Update(t.Context(), secret))
	f.await(func(w *Widget) bool { return w.Status.ID == "2" })

	f.Delete("w")
	f.await(hasReason("Waiting"))
	require.NoError(t, f.Other.Delete(t.Context(), secret))
	f.awaitGone()
	f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Records(f.app)) })
}

func TestAReferenceWakesACleanupThatBeganBeforeTheStart(t *testing.T) {
	f := newFixture(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "s"}}
	require.NoError(t, f.Other.Create(t.Context(), secret))
	f.Create("w", ours)
	f.Patch("w", `{"spec":{"secret":"s"}}`)
	f.Delete("w")
	f.start(hooks{Refs: secretRef, Apply: succeed, Cleanup: func(ctx context.Context, _ *Widget) (app.Result, error) {
		err := f.mgr.GetClient().Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{})
		return app.Result{Waiting: err == nil, RequeueAfter: time.Hour}, client.IgnoreNotFound(err)
	}}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}}}})
	f.await(hasReason("Waiting"))
	f.settle()
	require.NoError(t, f.Other.Delete(t.Context(), secret))
	f.awaitGone()
}

func TestAReferenceOfAnUndeclaredKindStalls(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: succeed, Refs: secretRef}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.ConfigMap{}}}})
	f.Create("w")
	f.pass()
	require.Contains(t, message(f.Get("w")), "Options.RefKinds")
}

func dueHooks(clock *clocktesting.FakePassiveClock) hooks {
	return hooks{
		RunRequest: app.AnnotationValue[*Widget]("run"),
		Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			w.Status.LastRun = new(metav1.NewTime(clock.Now()))
			return app.Result{}, nil
		},
		Due: func(w *Widget) time.Time {
			if w.Status.LastRun == nil {
				return time.Time{}
			}
			return w.Status.LastRun.Add(time.Hour)
		},
	}
}

func TestEverySkippedPassSchedulesTheTimeThatRemains(t *testing.T) {
	f, clock := newFixture(t), clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	f.startByHand(dueHooks(clock), app.Options{Clock: clock})
	f.Create("w")
	for _, tc := range []struct {
		why           string
		passed        time.Duration
		restart       bool
		patch         string
		applies, next int
	}{
		{why: "the first run", applies: 1, next: 60},
		{why: "an early event", passed: 20, applies: 1, next: 40},
		{why: "a restart", passed: 10, restart: true, applies: 1, next: 30},
		{why: "the time has come", passed: 30, applies: 2, next: 60},
		{why: "a request", passed: 1, patch: `{"metadata":{"annotations":{"run":"1"}}}`, applies: 3, next: 60},
		{why: "the same request", passed: 1, applies: 3, next: 59},
		{why: "an edit during a restart", restart: true, patch: `{"metadata":{"annotations":null},"spec":{"size":2}}`, applies: 4, next: 60},
	} {
		clock.SetTime(clock.Now().Add(tc.passed * time.Minute))
		if tc.restart {
			f.stop()
			f.startByHand(dueHooks(clock), app.Options{Clock: clock})
		}
		if tc.patch != "" {
			f.Patch("w", tc.patch)
		}
		require.Equal(t, time.Duration(tc.next)*time.Minute, f.pass(), tc.why)
		require.EqualValues(t, tc.applies, f.applies.Load(), tc.why)
	}
}

func TestAWakeUpDuringAHookForcesAnotherRun(t *testing.T) {
	f, clock := newFixture(t), clocktesting.NewFakePassiveClock(time.Now())
	h := dueHooks(clock)
	apply := h.Apply
	h.Apply = func(ctx context.Context, w *Widget) (app.Result, error) {
		if f.applies.Load() == 1 {
			f.Patch("w", `{"metadata":{"labels":{"k":"v"}}}`)
		}
		return apply(ctx, w)
	}
	f.start(h, app.Options{Clock: clock})
	f.Create("w")
	f.requireApplies(2, "the label forces a run; our own change to Due does not")
}

func TestADueOfNowDoesNotMakeOurWritesWakeTheObject(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{
		Cleanup: succeed,
		Apply:   func(context.Context, *Widget) (app.Result, error) { return app.Result{Waiting: true}, nil },
		Due:     func(*Widget) time.Time { return time.Now() },
	}, app.Options{})
	f.Create("w")
	f.requireApplies(1, "nothing has changed")
}

func TestARunThatOutlastsItsIntervalIsFollowedByAnother(t *testing.T) {
	f, clock := newFixture(t), clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	h := dueHooks(clock)
	apply := h.Apply
	h.Apply = func(ctx context.Context, w *Widget) (app.Result, error) {
		defer clock.SetTime(clock.Now().Add(2 * time.Hour))
		return apply(ctx, w)
	}
	f.startByHand(h, app.Options{Clock: clock})
	f.Create("w")
	require.Equal(t, time.Second, f.pass())
}

func TestAFailedSaveDoesNotRepeatARunThatIsNotDue(t *testing.T) {
	f, clock := newFixture(t), clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
	f.startByHand(dueHooks(clock), app.Options{Clock: clock})
	f.Create("w")
	allow := f.refusePatches("/status")
	require.Equal(t, 50*time.Millisecond, f.pass())
	allow()
	require.Equal(t, time.Hour, f.pass())
	require.EqualValues(t, 1, f.applies.Load())
	require.True(t, isReady(f.Get("w")))
}

func TestTheSyncPeriodRunsAnObjectAgain(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: succeed, SyncPeriod: func(*Widget) time.Duration { return 10 * time.Millisecond }}, app.Options{})
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.Greater(t, int(f.applies.Load()), 5) })
	f.RequireCost(1, 0)
}

func TestAChangeOvertakesTheRunsAfterARestart(t *testing.T) {
	f := newFixture(t)
	for i := range 20 {
		f.Create(fmt.Sprint("old", i))
	}
	var order list[string]
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		if order.add(w.Name); len(order.all()) == 1 {
			f.Create("w")
			assert.Eventually(t, func() bool { return app.Records(f.app) == 21 }, patience, tick)
		}
		return app.Result{}, nil
	}}, app.Options{})
	f.await(isReady)
	require.Contains(t, order.all()[:min(len(order.all()), 5)], "w")
}

func TestAPanicInAControlFunctionIsReported(t *testing.T) {
	f := newFixture(t)
	trip := func(w *Widget) bool { return 1/(w.Spec.Size-2) == 7 }
	never := func(w *Widget) time.Duration { trip(w); return 0 }
	f.start(hooks{Apply: succeed, Cleanup: succeed, Canceled: trip, Orphan: trip, Timeout: never, SyncPeriod: never}, app.Options{})
	f.Create("w")
	f.await(isReady)
	f.Patch("w", `{"spec":{"size":2}}`)
	f.await(hasReason("Panicked"))
	f.Delete("w")
	f.awaitGone()
	require.EqualValues(t, 1, f.cleanups.Load())
}

func TestASpecChangeWakesAKindThatHasNoGeneration(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	mgr, ports := f.newManager(), make(chan int32, 10)
	services, err := app.New(mgr, app.Hooks[*corev1.Service]{
		Report: func(*corev1.Service, app.Outcome) {},
		Apply: func(_ context.Context, s *corev1.Service) (app.Result, error) {
			ports <- s.Spec.Ports[0].Port
			return app.Result{}, nil
		},
	}, app.Options{Registerer: f.registry})
	require.NoError(t, err)
	require.NoError(t, services.Builder().Complete(services))
	testenv.Run(t, mgr.Start)

	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "s"}}
	s.Spec.Ports = []corev1.ServicePort{{Port: 80}}
	require.NoError(t, f.Other.Create(ctx, s))
	require.EqualValues(t, 80, receive(t, ports))
	s.Spec.Ports[0].Port = 81
	require.NoError(t, f.Other.Update(ctx, s))
	require.EqualValues(t, 81, receive(t, ports))
}

func nextYear(*Widget) time.Time { return time.Now().Truncate(24*time.Hour).AddDate(1, 0, 0) }

func TestAStatusThatAnotherWriterRemovesIsRestored(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Due: nextYear, Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "id"
		return app.Result{}, nil
	}}, app.Options{})
	f.Create("w")
	f.await(isReady)
	for i, patch := range []string{`{"status":null}`, `{"status":{"id":null}}`, `{"status":{"conditions":[]}}`} {
		f.Patch("w", patch)
		f.await(func(w *Widget) bool { return isReady(w) && w.Status.ID == "id" })
		f.requireApplies(i+2, patch)
	}
}

func TestADeletedChildPassesDueAndARestartDoesNot(t *testing.T) {
	f := newFixture(t)
	h := hooks{Apply: succeed, Due: nextYear}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "child"}}
	require.NoError(t, controllerutil.SetControllerReference(f.Create("w"), child, f.Other.Scheme()))
	require.NoError(t, f.Other.Create(t.Context(), child))
	f.start(h, app.Options{})
	f.await(isReady)
	f.stop()
	f.Counter.Reset()

	f.build(h, app.Options{ReportRunning: true})
	reconciles := make(chan bool, 10)
	require.NoError(t, f.app.Builder().Owns(&corev1.ConfigMap{}).WithOptions(controller.Options{MaxConcurrentReconciles: 2}).Complete(
		reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			defer func() { reconciles <- true }()
			return f.app.Reconcile(ctx, req)
		})))
	testenv.Run(t, f.mgr.Start)
	receive(t, reconciles)
	require.EqualValues(t, 1, f.applies.Load(), "a restart does not pass Due")
	require.NoError(t, f.Other.Delete(t.Context(), child))
	receive(t, reconciles)
	require.EqualValues(t, 2, f.applies.Load())
	f.RequireCost(0, 0) // the generation is not new, so Running is not reported
}

func TestAPauseBeatsAnInvalidSpecWhichBeatsDueAndAPanic(t *testing.T) {
	f := newFixture(t)
	invalid := false
	f.startByHand(hooks{
		Apply:  succeed,
		Due:    nextYear,
		Paused: app.AnnotationIsTrue[*Widget]("pause"),
		Validate: func(*Widget) error {
			if invalid {
				return errors.New("invalid")
			}
			return nil
		},
		Timeout: func(*Widget) time.Duration {
			if invalid {
				panic("tripped")
			}
			return 0
		},
	}, app.Options{})
	f.Create("w")
	f.pass()
	invalid = true
	require.Zero(t, f.pass())
	require.True(t, hasReason("InvalidSpec")(f.Get("w")))
	f.Patch("w", `{"metadata":{"annotations":{"pause":"true"}}}`)
	f.pass()
	require.Equal(t, "True/Paused", conditions(f.Get("w"))["Paused"])
}

func TestTheManagersSyncPeriodAndAnEventFilterReachOnlyAddedWatches(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) { o.Cache.SyncPeriod = new(time.Second) }
	f.Create("w")
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "child"}}
	require.NoError(t, controllerutil.SetControllerReference(f.Create("owner"), child, f.Other.Scheme()))
	require.NoError(t, f.Other.Create(t.Context(), child))
	var runs list[string]
	f.build(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) { runs.add(w.Name); return app.Result{}, nil }}, app.Options{})
	onlyTheChild := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() == "child" })
	require.NoError(t, f.app.Builder().Owns(&corev1.ConfigMap{}).WithEventFilter(onlyTheChild).Complete(f.app))
	testenv.Run(t, f.mgr.Start)
	f.eventually(func(t *assert.CollectT) { require.GreaterOrEqual(t, len(runs.all()), 4) })
	require.Len(t, slices.DeleteFunc(runs.all(), func(name string) bool { return name != "w" }), 1)
}

func TestTheWatchesOfPackageChildrenPassDue(t *testing.T) {
	f := newFixture(t)
	var kids *children.Applier
	child := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "child"}}
	}
	f.build(hooks{Due: nextYear, Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		_, err := kids.Apply(ctx, w, []children.Child{{Object: child()}})
		return app.Result{}, err
	}}, app.Options{})
	kids, err := children.New(f.mgr, &Widget{}, children.Options{Domain: "example.com", Kinds: []client.Object{child()}, Namespaces: []string{f.Namespace}})
	require.NoError(t, err)
	require.NoError(t, f.app.Builder().WatchesRawSource(kids.Source()).Complete(f.app))
	testenv.Run(t, f.mgr.Start)
	f.Create("w")
	f.await(isReady)
	require.NoError(t, f.Other.Delete(t.Context(), child()))
	testenv.WaitFor(t, f.Other, child(), func(*corev1.ConfigMap) bool { return true })
}

func TestAWatchsEventPassesDueHoweverItIsQueued(t *testing.T) {
	f := newFixture(t)
	f.build(hooks{Apply: succeed, Due: nextYear}, app.Options{})
	var q priorityqueue.PriorityQueue[reconcile.Request]
	require.NoError(t, f.app.Builder().WatchesRawSource(source.Func(func(_ context.Context, given workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		q = given.(priorityqueue.PriorityQueue[reconcile.Request])
		return nil
	})).Complete(f.app))
	testenv.Run(t, f.mgr.Start)
	f.awaitWorkers()
	f.Create("w")
	f.requireApplies(1, "it is new")

	for i, opts := range []priorityqueue.AddOpts{
		{After: tick}, {RateLimited: true}, {Priority: new(1)}, {Priority: new(0), After: tick}, {Priority: new(1), RateLimited: true},
	} {
		q.AddWithOpts(opts, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: f.Namespace, Name: "w"}})
		f.requireApplies(2+i, fmt.Sprint("options ", i))
	}
}

// Such are the initial list of a handler that knows no priorities, and all that a warm standby sees.
func TestAWatchsEventsBeforeTheWorkersStartWaitForDue(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: succeed, Due: nextYear}, app.Options{})
	f.Create("w")
	f.await(isReady)
	f.stop()

	f.build(hooks{Apply: succeed, Due: nextYear}, app.Options{})
	require.NoError(t, f.app.Builder().WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: f.Namespace, Name: "w"}})
		return nil
	})).Complete(f.app))
	testenv.Run(t, f.mgr.Start)
	f.awaitWorkers()
	f.requireApplies(1, "a restart runs nothing that is not due")
}

func TestAHookThatKeepsChangingAnAnnotationIsSlowedDownAndReported(t *testing.T) {
	f := newFixture(t)
	var events recorder
	started := time.Now()
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		stamped := w.DeepCopy()
		stamped.Annotations = map[string]string{"run": fmt.Sprint(f.applies.Load())}
		return app.Result{}, f.Other.Patch(ctx, stamped, client.MergeFrom(w))
	}}, app.Options{Recorder: &events})
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.Contains(t, fmt.Sprint(events.all()), "Warning ReconcileLoop") })
	require.LessOrEqual(t, float64(f.applies.Load()), 13+time.Since(started).Seconds())
}
