package app_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/status"
)

func TestWhatAnInterruptedApplyPutInTheStatusReachesCleanup(t *testing.T) {
	for _, tc := range []struct {
		name      string
		interrupt func(*fixture)
		cause     error
		failure   bool
	}{
		{"cancel", func(f *fixture) { f.Patch("w", `{"metadata":{"annotations":{"cancel":"true"}}}`) }, app.ErrCanceled, false},
		{"deletion", func(f *fixture) { f.Delete("w") }, app.ErrDeleted, false},
		{"shutdown", func(f *fixture) { f.stop() }, context.Canceled, false},
		{"panic", nil, nil, true},
		{"hook time-out", nil, context.DeadlineExceeded, true},
		{"reconciliation time-out", nil, nil, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(t)
			started, cause, cleaned := make(chan bool, 1), make(chan error, 1), make(chan string, 10)
			h := hooks{
				Canceled: app.AnnotationIsTrue[*Widget]("cancel"),
				Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
					if f.applies.Load() > 1 {
						return app.Result{Waiting: true}, nil
					}
					w.Status.ID = "external"
					started <- true
					if tc.name == "panic" {
						panic("oops")
					}
					<-ctx.Done()
					cause <- context.Cause(ctx)
					return app.Result{}, ctx.Err()
				},
				Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
					cleaned <- w.Status.ID
					return app.Result{}, nil
				},
			}
			if tc.name == "hook time-out" {
				h.Timeout = func(*Widget) time.Duration { return 100 * time.Millisecond }
			}
			if tc.name == "reconciliation time-out" {
				f.tune = func(o *manager.Options) { o.Controller.ReconciliationTimeout = time.Second }
			}
			f.Create("w", ours, theirs)
			f.start(h, app.Options{})
			receive(t, started)
			if tc.interrupt != nil {
				tc.interrupt(f)
			}
			if tc.cause != nil {
				require.ErrorIs(t, receive(t, cause), tc.cause)
			}
			f.await(func(w *Widget) bool { return w.Status.ID == "external" })
			if tc.name == "shutdown" {
				f.start(h, app.Options{})
			}
			f.Delete("w")
			require.Equal(t, "external", receive(t, cleaned))
			require.Equal(t, tc.failure, f.outcomeMetrics()["failed"] > 0)
			if !tc.failure {
				f.requireNoErrorLogged()
			}
		})
	}
}

func TestCancelingAHookNeedsNoWatchOrReadOfItsOwn(t *testing.T) {
	f := newFixture(t)
	started := make(chan bool, 1)
	f.start(hooks{Canceled: app.AnnotationIsTrue[*Widget]("cancel"), Apply: func(ctx context.Context, _ *Widget) (app.Result, error) {
		started <- true
		<-ctx.Done()
		return app.Result{}, ctx.Err()
	}}, app.Options{})
	f.settle()
	f.Counter.Reset()
	f.Create("w")
	receive(t, started)
	f.Patch("w", `{"metadata":{"annotations":{"cancel":"true"}}}`)
	f.await(hasReason("Canceled"))
	requests := f.Counter.Requests().For("widgets")
	require.Equal(t, requests.Writes(), requests)
}

func TestPauseLetsRunningWorkFinishAndDeletionBeatsIt(t *testing.T) {
	f := newFixture(t)
	started, finish := make(chan bool, 5), make(chan bool)
	var requests list[string]
	f.start(hooks{
		Paused:     app.AnnotationIsTrue[*Widget]("pause"),
		RunRequest: app.AnnotationValue[*Widget]("run"),
		Cleanup:    succeed,
		Apply: func(ctx context.Context, _ *Widget) (app.Result, error) {
			started <- true
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return app.Result{}, ctx.Err()
		},
		Report: func(w *Widget, o app.Outcome) {
			if app.ReportConditions(w, o); o.RunRequest != "" {
				requests.add(o.RunRequest)
			}
		},
	}, app.Options{})
	isPaused := func(w *Widget) bool { return status.IsTrue(w, status.Paused) }
	f.Create("w")
	receive(t, started)
	f.Patch("w", `{"metadata":{"annotations":{"pause":"true"}}}`)
	close(finish)
	require.Equal(t, map[string]string{"Ready": "True/Succeeded", "Paused": "True/Paused"}, conditions(f.await(isPaused)))

	f.Patch("w", `{"metadata":{"annotations":{"run":"1"}},"spec":{"size":2}}`)
	f.await(isPaused)
	f.settle()
	require.EqualValues(t, 1, f.applies.Load(), "neither a request nor an edit overrides a pause")
	require.Empty(t, requests.all())

	f.Patch("w", `{"metadata":{"annotations":{"pause":null}}}`)
	require.Len(t, f.await(isReady).Status.Conditions, 1)
	require.Equal(t, []string{"1"}, requests.all())

	f.Patch("w", `{"metadata":{"annotations":{"pause":"true"}}}`)
	f.await(isPaused)
	f.Delete("w")
	f.awaitGone()
	require.EqualValues(t, 1, f.cleanups.Load())
}

func TestAReplacementGetsNoneOfTheOldStatusAndKeepsItsFinalizer(t *testing.T) {
	for _, blocked := range []string{"Apply", "Cleanup"} {
		t.Run(blocked, func(t *testing.T) {
			f := newFixture(t)
			old := f.Create("w")
			started, finish := make(chan bool, 1), make(chan bool)
			var seen list[string]
			hook := func(name string) func(context.Context, *Widget) (app.Result, error) {
				return func(_ context.Context, w *Widget) (app.Result, error) {
					if w.UID != old.UID {
						seen.add(name + ":" + w.Status.ID)
					} else if name == blocked {
						started <- true
						<-finish
						w.Status.ID = "old"
					}
					return app.Result{}, nil
				}
			}
			f.start(hooks{Apply: hook("Apply"), Cleanup: hook("Cleanup")}, app.Options{})
			if blocked == "Cleanup" {
				f.await(isReady)
				f.Delete("w")
			}
			receive(t, started)
			f.Replace("w", ours)
			close(finish)
			w := f.await(isReady)
			require.Empty(t, w.Status.ID)
			require.Equal(t, []string{ours}, w.Finalizers)
			require.Equal(t, "Apply:", seen.all()[0])
			f.requireNoErrorLogged()
		})
	}
}

func TestTheFinalizerIsStoredBeforeApplyStarts(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Cleanup: succeed, Apply: func(context.Context, *Widget) (app.Result, error) {
		assert.Equal(t, []string{ours}, f.Get("w").Finalizers)
		return app.Result{}, nil
	}}, app.Options{FormerFinalizers: []string{"former"}})
	f.Create("w", "former")

	allow := f.refusePatches("/w")
	require.Positive(t, f.pass())
	require.Zero(t, f.applies.Load())
	require.True(t, hasReason("FinalizerFailed")(f.Get("w")))
	allow()
	f.pass()
	require.EqualValues(t, 1, f.applies.Load())
}

func TestABlockedCleanupSaysWhyUntilItIsOrphaned(t *testing.T) {
	f := newFixture(t)
	var events recorder
	var err error
	f.startByHand(hooks{
		Apply:  succeed,
		Orphan: app.AnnotationIsTrue[*Widget]("orphan"),
		Cleanup: func(context.Context, *Widget) (app.Result, error) {
			return app.Result{Waiting: true, Reason: "InUse", Message: "used by a"}, err
		},
	}, app.Options{Recorder: &events})
	f.Create("w", ours)
	f.Delete("w")
	for range 3 {
		require.Equal(t, 30*time.Second, f.pass(), "waiting does not back off")
	}
	require.Equal(t, "used by a", message(f.Get("w")))
	f.requireNoErrorLogged()

	err = reconcile.TerminalError(errors.New("the credentials are gone"))
	require.Positive(t, f.pass(), "no error of Cleanup is terminal")
	require.Equal(t, map[string]string{"Ready": "False/InUse", "Reconciling": "True/InUse"}, conditions(f.Get("w")))

	f.Patch("w", `{"metadata":{"annotations":{"orphan":"true"}}}`)
	f.pass()
	f.awaitGone()
	require.EqualValues(t, 4, f.cleanups.Load())
	require.Contains(t, events.all(), "Normal Orphaned Cleanup: released without clean-up")
	require.Contains(t, strings.Join(f.logs.all(), "\n"), "Orphaning")
}

func TestOrphaningEndsARunningCleanup(t *testing.T) {
	f := newFixture(t)
	started := make(chan bool, 1)
	f.Create("w", ours)
	f.Delete("w")
	f.start(hooks{Apply: succeed, Orphan: app.AnnotationIsTrue[*Widget]("orphan"), Cleanup: func(ctx context.Context, _ *Widget) (app.Result, error) {
		started <- true
		<-ctx.Done()
		return app.Result{}, ctx.Err()
	}}, app.Options{})
	receive(t, started)
	f.Patch("w", `{"metadata":{"annotations":{"orphan":"true"}}}`)
	f.awaitGone()
}

func TestCleanupSavesItsStatusOnlyIfTheObjectOutlivesIt(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: succeed, Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
		w.Status.Phase = "Down"
		return app.Result{}, nil
	}}, app.Options{})
	f.Create("w", ours, theirs)
	f.Delete("w")
	f.pass()
	f.pass()
	f.RequireCost(2, 0)
	w := f.Get("w")
	require.Equal(t, []string{theirs}, w.Finalizers)
	require.Equal(t, "Down", w.Status.Phase)
	require.Equal(t, map[string]string{"Ready": "False/CleanedUp"}, conditions(w))
	require.EqualValues(t, 1, f.cleanups.Load())
}
