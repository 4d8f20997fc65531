package app_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// creating returns a hook that creates an external thing if the status has no ID.
func creating(created *list[string], err error) func(context.Context, *Widget) (app.Result, error) {
	return func(_ context.Context, w *Widget) (app.Result, error) {
		if w.Status.ID == "" {
			w.Status.ID = fmt.Sprint("id", len(created.all()))
			created.add(w.Status.ID)
		}
		return app.Result{}, err
	}
}

func TestNoHookRunsOnACacheThatIsBehindOurWrite(t *testing.T) {
	f := newFixture(t)
	var created list[string]
	var release func()
	create := creating(&created, nil)
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		if release == nil {
			release = f.holdWatches()
		}
		return create(ctx, w)
	}}, app.Options{})
	f.Create("w")
	f.pass()
	for range 3 {
		result, err := f.app.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Namespace: f.Namespace, Name: "w"}})
		require.NoError(t, err)
		require.Positive(t, result.RequeueAfter, "the wake-up is kept")
	}
	require.EqualValues(t, 1, f.applies.Load())
	release()
	f.pass()
	require.EqualValues(t, 2, f.applies.Load())
	require.Len(t, created.all(), 1)
	f.RequireCost(1, 0)
}

func TestAnUnsavedStatusIsGivenToTheNextHookAndRetried(t *testing.T) {
	f := newFixture(t)
	var created list[string]
	f.startByHand(hooks{Apply: creating(&created, reconcile.TerminalError(errors.New("boom")))}, app.Options{})
	f.Create("w")
	allow := f.refusePatches("/status")
	require.Positive(t, f.pass(), "the save is retried, though the error is terminal")
	f.Patch("w", `{"status":{"phase":"Up"}}`)
	require.Positive(t, f.pass())
	allow()
	require.Zero(t, f.pass())
	w := f.Get("w")
	require.Equal(t, []string{w.Status.ID}, created.all())
	require.Equal(t, "Up", w.Status.Phase)
}

func TestAnUnsavedStatusReachesCleanupAndDoesNotBlockIt(t *testing.T) {
	f := newFixture(t)
	var created, deleted list[string]
	f.startByHand(hooks{Apply: creating(&created, nil), Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
		deleted.add(w.Status.ID)
		return app.Result{}, nil
	}}, app.Options{})
	f.Create("w", theirs)
	f.refusePatches("/status")
	f.pass()
	f.Delete("w")
	f.pass()
	require.Equal(t, []string{"id0"}, deleted.all())
	require.Equal(t, []string{theirs}, f.Get("w").Finalizers)

	f.Replace("w")
	f.pass()
	require.Len(t, created.all(), 2, "a replacement does not inherit what is held")
}

func TestAPrunedFieldIsHeldAndReported(t *testing.T) {
	f := newFixture(t)
	var events recorder
	var seen list[string]
	f.startByHand(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		seen.add(w.Status.Undeclared)
		w.Status.Undeclared = "id"
		return app.Result{}, nil
	}}, app.Options{Recorder: &events})
	f.Create("w")
	require.Positive(t, f.pass())
	f.pass()
	require.Equal(t, []string{"", "id"}, seen.all())
	require.Regexp(t, "^Warning StatusNotSaved .*status.undeclared", events.all()[0])
}

func TestAPrunedFieldDelaysNoRunAndUndoesNobodysWrite(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		if f.applies.Load() == 1 {
			w.Status.Undeclared, w.Status.Phase = "id", "Up"
		}
		return app.Result{Waiting: true, RequeueAfter: 100 * time.Millisecond}, nil
	}}, app.Options{})
	f.Create("w")
	f.pass()
	f.Patch("w", `{"status":{"phase":"Down"}}`)
	for range 3 {
		require.Equal(t, 100*time.Millisecond, f.pass())
	}
	require.Equal(t, "Down", f.Get("w").Status.Phase)
}

func TestNoHookRunsOnAnObjectThatTheServerCalledGone(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		if w.Status.ID = "id"; f.applies.Load() == 1 {
			f.holdWatches()
			f.Delete("w")
		}
		return app.Result{}, nil
	}}, app.Options{})
	f.Create("w")
	f.pass()
	_, err := f.app.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Namespace: f.Namespace, Name: "w"}})
	require.NoError(t, err)
	require.EqualValues(t, 1, f.applies.Load())
}

func TestAFailedSaveOfProgressLeavesNothingStale(t *testing.T) {
	for _, fault := range []string{"a rejected field", "lost replies"} {
		t.Run(fault, func(t *testing.T) {
			f := newFixture(t)
			f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
				if w.Status.ID = "in-flight"; fault == "a rejected field" {
					w.Status.Phase = "Sideways"
				}
				f.loseReplies.Store(fault == "lost replies")
				require.Error(t, app.SaveProgress(ctx, w))
				f.loseReplies.Store(false)
				require.Equal(t, "in-flight", f.Get("w").Status.ID)
				w.Status.ID, w.Status.Phase = "", "Up"
				return app.Result{}, nil
			}}, app.Options{})
			f.Create("w")
			require.Zero(t, f.pass())
			w := f.Get("w")
			require.Equal(t, []string{"", "Up"}, []string{w.Status.ID, w.Status.Phase})
		})
	}
}

func TestAnUnsavedStatusIsSavedAtShutdown(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: creating(&list[string]{}, nil)}, app.Options{})
	<-f.mgr.Elected()
	f.Create("w")
	allow := f.refusePatches("/status")
	f.pass()
	allow()
	f.stop()
	require.Equal(t, "id0", f.Get("w").Status.ID)
}

func TestAnObjectThatLeavesTheCacheStillGetsItsStatus(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!elsewhere") }
	started, cause := make(chan bool, 1), make(chan error, 1)
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "external"
		started <- true
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return app.Result{}, ctx.Err()
	}}, app.Options{})
	f.Create("w")
	receive(t, started)
	allow := f.refusePatches("/status")
	f.Patch("w", `{"metadata":{"labels":{"elsewhere":"true"}}}`)
	require.ErrorIs(t, receive(t, cause), app.ErrDeleted)
	f.eventually(func(t *assert.CollectT) { require.Contains(t, fmt.Sprint(f.logs.all()), "left the cache") })
	allow()
	f.await(func(w *Widget) bool { return w.Status.ID == "external" })
	f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Records(f.app)) })
}

func TestProgressIsSavedAtOnceAndThenCoalesced(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		for w.Status.Count = 1; w.Status.Count <= 100; w.Status.Count++ {
			require.NoError(t, app.SaveProgress(ctx, w))
		}
		require.Equal(t, 1, f.Get("w").Status.Count)
		require.ErrorContains(t, app.SaveProgress(ctx, &Widget{}), "not the hook's object")
		w.Status.Count = 0 // as it was when the reconcile began
		return app.Result{}, nil
	}}, app.Options{ProgressInterval: time.Hour})
	f.Create("w")
	f.pass()
	f.RequireCost(2, 0)
	require.True(t, isReady(f.Get("w")))
	require.Zero(t, f.Get("w").Status.Count)
	require.NoError(t, app.SaveProgress(context.Background(), &Widget{}))
}

func TestTheLastProgressIsSavedWhileTheHookIsBlocked(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		for w.Status.Count = range 10 {
			assert.NoError(t, app.SaveProgress(ctx, w))
		}
		<-ctx.Done()
		return app.Result{}, ctx.Err()
	}}, app.Options{ProgressInterval: 50 * time.Millisecond, ReportRunning: true})
	f.Create("w")
	w := f.await(func(w *Widget) bool { return w.Status.Count == 9 })
	require.Equal(t, map[string]string{"Ready": "Unknown/Running", "Reconciling": "True/Running"}, conditions(w))
}

func TestACheckpointSucceedsOnlyIfAllOfTheStatusIsStored(t *testing.T) {
	f := newFixture(t)
	var late func() error
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		for w.Status.Count = 1; w.Status.Count <= 2; w.Status.Count++ {
			require.NoError(t, app.SaveProgress(ctx, w)) // the second is put off
			require.NoError(t, app.Checkpoint(ctx, w))
			require.Equal(t, w.Status.Count, f.Get("w").Status.Count)
		}
		f.RequireCost(2, 0)

		allow := f.refusePatches("/status")
		require.Error(t, app.Checkpoint(ctx, w))
		allow()
		require.NoError(t, app.Checkpoint(ctx, w))
		require.Equal(t, 3, f.Get("w").Status.Count)

		w.Status.Undeclared = "id"
		for range 2 {
			require.ErrorIs(t, app.Checkpoint(ctx, w), status.ErrPruned)
		}
		w.Status.Undeclared = ""

		canceled, cancel := context.WithCancel(ctx)
		cancel()
		require.ErrorIs(t, app.Checkpoint(canceled, w), context.Canceled)
		late = func() error { return app.Checkpoint(context.WithoutCancel(ctx), w) }
		return app.Result{}, nil
	}}, app.Options{ProgressInterval: time.Hour})
	f.Create("w")
	require.Zero(t, f.pass())
	require.ErrorContains(t, late(), "the hook has returned")
	require.ErrorContains(t, app.Checkpoint(t.Context(), &Widget{}), "not that of a hook")
}

func TestAHookThatPatchesACopyKeepsItsStatus(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "external"
		return app.Result{}, label(ctx, f.mgr.GetClient(), w)
	}}, app.Options{})
	f.Create("w")
	f.pass()
	w := f.Get("w")
	require.Equal(t, []string{"external", "external"}, []string{w.Status.ID, w.Labels["example.com/id"]})
}

func TestShutdownGivesAStatusItsFullDeadlineAfterASlowHook(t *testing.T) {
	f := newFixture(t)
	started, returned, deadlines := make(chan bool, 1), make(chan time.Time, 1), make(chan time.Time, 1)
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "external"
		started <- true
		<-ctx.Done()
		time.Sleep(200 * time.Millisecond) // it is slow to stop
		returned <- time.Now()
		return app.Result{}, ctx.Err()
	}}, app.Options{})
	f.Create("w")
	receive(t, started)
	f.denial.Store(new(testfixture.Transport(func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		// Only the reconcile's own save fails.
		f.denial.Store(new(testfixture.Transport(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			f.denial.Store(nil)
			deadline, _ := r.Context().Deadline()
			deadlines <- deadline
			return next.RoundTrip(r)
		})))
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
	})))
	f.stop()
	require.Equal(t, "external", f.Get("w").Status.ID)
	require.GreaterOrEqual(t, receive(t, deadlines).Sub(receive(t, returned)), 10*time.Second)
}

func TestAControllerThatNeedsNoLeaseSavesAtShutdownOnAStandby(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "widgets", f.Namespace
		o.Controller.NeedLeaderElection = new(false)
	}
	leader := f.newManager()
	testenv.Run(t, leader.Start)
	<-leader.Elected()

	allow := f.refusePatches("/status")
	f.start(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "made"
		return app.Result{}, app.RetryAfter(errors.New("not yet"), time.Hour)
	}}, app.Options{})
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.Contains(t, fmt.Sprint(f.logs.all()), "StatusNotSaved") })
	allow()
	f.stop()
	require.Equal(t, "made", f.Get("w").Status.ID)
}

func TestACheckpointFailsIfAWebhookRewritesWhatTheHookChanged(t *testing.T) {
	f := newFixture(t)
	testenv.Admit(t, srv, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace}}, func(w *Widget) error {
		w.Status.ID, w.Status.Count, w.Status.Phase = strings.ToLower(w.Status.ID), 7, "Up"
		for i := range w.Status.Ports {
			w.Status.Ports[i].Port = min(cmp.Or(w.Status.Ports[i].Port, 80), 1000)
		}
		return nil
	}, testenv.AdmitOptions{Subresource: "status"})
	var edit func(*testfixture.Status)
	var got error
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		edit(&w.Status)
		_ = app.SaveProgress(ctx, w) // which must not hide it
		got = app.Checkpoint(ctx, w)
		return app.Result{}, nil
	}}, app.Options{})
	f.Create("w")
	for _, tc := range []struct {
		edit func(*testfixture.Status)
		want string
	}{
		{func(s *testfixture.Status) { s.ID, s.Ports = "id", []testfixture.Port{{Name: "defaulted"}} }, ""},
		{func(s *testfixture.Status) { s.ID = "ID2" }, "status.id"},
		{func(s *testfixture.Status) { s.Phase = "" }, "status.phase"},
		{func(s *testfixture.Status) { s.Ports[0].Port = 2000 }, "status.ports"},
	} {
		edit = tc.edit
		require.Zero(t, f.pass(), "the save at the end takes what the webhook makes of it")
		if tc.want == "" {
			require.NoError(t, got)
		} else {
			require.ErrorContains(t, got, tc.want+": the server stored another value")
		}
	}
}
