package app_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// recorder keeps Events as "type reason action: note".
type recorder struct{ list[string] }

func (r *recorder) Eventf(_, _ runtime.Object, eventType, reason, action, note string, args ...any) {
	r.add(fmt.Sprintf("%s %s %s: %s", eventType, reason, action, fmt.Sprintf(note, args...)))
}

func hourly(*Widget) time.Duration { return time.Hour }

func TestEachOutcomeHasItsStatusAndItsNextRun(t *testing.T) {
	f, boom := newFixture(t), errors.New("boom")
	var end func() (app.Result, error)
	f.startByHand(hooks{SyncPeriod: hourly, Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		w.Status.Count++
		w.Spec.Size, w.Labels = 99, map[string]string{"not": "saved"}
		return end()
	}}, app.Options{})
	f.Create("w")

	type want = map[string]string
	returns := func(r app.Result, err error) func() (app.Result, error) {
		return func() (app.Result, error) { return r, err }
	}
	for i, tc := range []struct {
		why        string
		end        func() (app.Result, error)
		conditions want
		message    string
		observed   bool
		next       time.Duration
	}{
		{"an error", returns(app.Result{RequeueAfter: time.Minute}, boom),
			want{"Ready": "False/Failed", "Reconciling": "True/Failed"}, "boom", false, 50 * time.Millisecond},
		{"a panic", func() (app.Result, error) { panic("oops") },
			want{"Ready": "False/Panicked", "Reconciling": "True/Panicked"}, "panic: oops", false, 100 * time.Millisecond},
		{"waiting", returns(app.Result{Waiting: true, Reason: "Booting", Message: "soon", RequeueAfter: time.Minute}, nil),
			want{"Ready": "False/Booting", "Reconciling": "True/Booting"}, "soon", false, time.Minute},
		{"an error with a reason, after the back-off was reset", returns(app.Result{Reason: "Quota"}, boom),
			want{"Ready": "False/Quota", "Reconciling": "True/Quota"}, "boom", false, 50 * time.Millisecond},
		{"a terminal error", returns(app.Result{}, fmt.Errorf("create: %w", reconcile.TerminalError(boom))),
			want{"Ready": "False/Stalled", "Stalled": "True/Stalled"}, "create: boom", true, 0},
		{"success", returns(app.Result{RequeueAfter: 2 * time.Hour}, nil),
			want{"Ready": "True/Succeeded"}, "", true, time.Hour},
		{"success that asks to run sooner", returns(app.Result{Reason: "Up", Message: "fine", RequeueAfter: time.Second}, nil),
			want{"Ready": "True/Up"}, "fine", true, time.Second},
	} {
		end = tc.end
		f.Patch("w", fmt.Sprintf(`{"spec":{"size":%d}}`, i+2))
		next := f.pass()
		require.True(t, tc.next <= next && next <= tc.next+tc.next/10, "%s: next run in %s", tc.why, next)
		w := f.Get("w")
		require.Equal(t, tc.conditions, conditions(w), tc.why)
		require.Equal(t, tc.message, message(w), tc.why)
		require.Equal(t, tc.observed, w.Status.ObservedGeneration == w.Generation, tc.why)
		require.Equal(t, []int{i + 1, i + 2, 0}, []int{w.Status.Count, w.Spec.Size, len(w.Labels)}, "%s: only the status is saved", tc.why)
	}
	require.NoError(t, testutil.GatherAndCompare(f.registry, strings.NewReader(`
# HELP reconcilekit_app_hook_attempts_total Runs of a hook that have started.
# TYPE reconcilekit_app_hook_attempts_total counter
reconcilekit_app_hook_attempts_total{controller="widget",hook="apply"} 7
reconcilekit_app_hook_attempts_total{controller="widget",hook="cleanup"} 0
reconcilekit_app_hook_attempts_total{controller="widget",hook="validate"} 0
`), "reconcilekit_app_hook_attempts_total"))
	require.Equal(t, map[string]float64{"succeeded": 2, "waiting": 1, "failed": 3, "stalled": 1, "timed": 7}, f.outcomeMetrics())
}

// outcomeMetrics gives the counts by outcome, and of durations as "timed".
func (f *fixture) outcomeMetrics() map[string]float64 {
	families, err := f.registry.Gather()
	require.NoError(f.T, err)
	out := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			out["timed"] += float64(m.GetHistogram().GetSampleCount())
			if n := m.GetCounter().GetValue(); n > 0 && strings.Contains(family.GetName(), "outcomes") {
				out[m.Label[2].GetValue()] += n
			}
		}
	}
	return out
}

func TestAnErrorWhoseTextPanicsLosesNoStatus(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		w.Status.ID = "external"
		return app.Result{}, (*fs.PathError)(nil)
	}}, app.Options{})
	f.Create("w")
	require.Positive(t, f.pass())
	w := f.Get("w")
	require.True(t, w.Status.ID == "external" && hasReason("Panicked")(w), "%+v", w.Status)
}

func TestBackoffDoublesUpToTheSyncPeriod(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{
		Apply:      func(context.Context, *Widget) (app.Result, error) { return app.Result{}, errors.New("boom") },
		SyncPeriod: app.AnnotationDuration[*Widget]("period", time.Hour),
	}, app.Options{})
	f.Create("w")
	f.Patch("w", `{"metadata":{"annotations":{"period":"1s"}}}`)
	for _, ms := range []time.Duration{50, 100, 200, 400, 800, 1000, 1000} {
		require.Equal(t, ms*time.Millisecond, f.pass())
	}
	f.RequireCost(1, 0)
}

func TestAnInvalidSpecStallsWithoutAFinalizer(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Apply: succeed, Cleanup: succeed, Validate: func(w *Widget) error {
		if w.Spec.Size == 1 && w.Name == "w" {
			return errors.New("too small")
		}
		return nil
	}}, app.Options{})
	f.Create("w")
	w := f.await(hasReason("InvalidSpec"))
	require.Equal(t, map[string]string{"Ready": "False/InvalidSpec", "Stalled": "True/InvalidSpec"}, conditions(w))
	require.Equal(t, "too small", message(w))
	require.Empty(t, w.Finalizers)
	require.Zero(t, f.applies.Load())

	f.Patch("w", `{"spec":{"size":2}}`)
	require.Len(t, f.await(isReady).Status.Conditions, 1)
	f.Patch("w", `{"spec":{"size":1}}`)
	f.await(hasReason("InvalidSpec"))
	f.Delete("w")
	f.awaitGone()
	require.EqualValues(t, 1, f.cleanups.Load(), "an invalid object is still cleaned up")
}

func TestSuccessIsReadyOnlyWithHealthyDependents(t *testing.T) {
	f := newFixture(t)
	var events recorder
	f.startByHand(hooks{
		Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			if w.Spec.Size > 1 {
				status.Set(w, "Deployed", map[int]metav1.ConditionStatus{2: "False", 3: "True"}[w.Spec.Size], "Rollout", "")
			}
			return app.Result{}, nil
		},
		Report: func(w *Widget, o app.Outcome) { app.ReportConditions(w, o, status.Dependent{Type: "Deployed"}) },
	}, app.Options{Recorder: &events})
	f.Create("w")
	for i, want := range []map[string]string{
		{"Deployed": "Unknown/Pending", "Ready": "Unknown/Pending", "Reconciling": "True/Pending"},
		{"Deployed": "False/Rollout", "Ready": "False/Rollout", "Reconciling": "True/Rollout"},
		{"Deployed": "True/Rollout", "Ready": "True/Succeeded"},
	} {
		f.Patch("w", fmt.Sprintf(`{"spec":{"size":%d}}`, i+1))
		f.pass()
		require.Equal(t, want, conditions(f.Get("w")))
		require.Equal(t, path.Base(want["Ready"]), strings.Fields(events.all()[i])[1], "the Event says what Ready says")
	}
}

func TestConditionsSpeakForTheGenerationThatTheHookSaw(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		f.Patch("w", `{"spec":{"size":2}}`)
		return app.Result{}, f.Other.Get(ctx, client.ObjectKeyFromObject(w), w)
	}}, app.Options{})
	f.Create("w")
	f.pass()
	w := f.Get("w")
	require.Equal(t, []int64{2, 1, 1}, []int64{w.Generation, w.Status.ObservedGeneration, w.Status.Conditions[0].ObservedGeneration})
}

func TestEventsMarkTransitionsAndErrorTextIsRedacted(t *testing.T) {
	f := newFixture(t)
	var events recorder
	var err error
	f.startByHand(hooks{Apply: func(context.Context, *Widget) (app.Result, error) { return app.Result{}, err }},
		app.Options{Recorder: &events, Redact: strings.NewReplacer("hunter2", "***").Replace})
	f.Create("w")
	for _, err = range []error{errors.New("100% hunter2 " + strings.Repeat("é", 2000)), errors.New("hunter2 again")} {
		f.pass()
	}
	require.Equal(t, "*** again", message(f.Get("w")))
	err = nil
	f.pass()
	f.pass()

	all := events.all()
	require.Len(t, all, 2)
	note, ok := strings.CutPrefix(all[0], "Warning Failed Apply: ")
	require.True(t, ok && strings.HasPrefix(note, "100% *** é") && len(note) <= 1024, all[0])
	require.Equal(t, "Normal Succeeded Apply: ", all[1])
	logs := strings.Join(f.logs.all(), "\n")
	require.Contains(t, logs, "*** again")
	require.NotContains(t, logs, "hunter2")
}

func TestHooksGetACopyOfTheCachedObjectWithItsKind(t *testing.T) {
	f := newFixture(t)
	f.Create("w")
	f.Patch("w", `{"metadata":{"labels":{"by":"user"}}}`)
	scribble := func(w *Widget) { w.Labels["by"] = w.APIVersion + "/" + w.Kind }
	var seen string
	f.startByHand(hooks{
		Refs:     func(w *Widget) []handler.Ref { scribble(w); return nil },
		Validate: func(w *Widget) error { scribble(w); return nil },
		Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			scribble(w)
			seen = w.Labels["by"]
			return app.Result{}, nil
		},
	}, app.Options{RefKinds: []app.RefKind{{Object: &Widget{}}}})
	key := client.ObjectKey{Namespace: f.Namespace, Name: "w"}
	var cached Widget
	require.NoError(t, f.mgr.GetCache().Get(t.Context(), key, &cached, client.UnsafeDisableDeepCopy))
	f.pass()
	require.Equal(t, f.Unstructured("Widget", "w").GetAPIVersion()+"/Widget", seen)
	require.Equal(t, "user", cached.Labels["by"])
}

func TestEventsGoThroughTheManagersRecorderByDefault(t *testing.T) {
	f := newFixture(t)
	mgr := f.newManager()
	a, err := app.New(mgr, hooks{Apply: succeed}, app.Options{Name: "widgets"})
	require.NoError(t, err)
	require.NoError(t, a.Builder().Complete(a))
	testenv.Run(t, mgr.Start)
	f.Create("w")
	f.eventually(func(t *assert.CollectT) {
		var all eventsv1.EventList
		require.NoError(t, f.Other.List(f.T.Context(), &all, client.InNamespace(f.Namespace)))
		require.Len(t, all.Items, 1)
		e := all.Items[0]
		require.Equal(t, []string{"w", "Succeeded", "widgets"}, []string{e.Regarding.Name, e.Reason, e.ReportingController})
	})
}

func TestAFailureThatReportDoesNotWriteStillGetsOneEvent(t *testing.T) {
	f := newFixture(t)
	var events recorder
	f.startByHand(hooks{
		Report: func(*Widget, app.Outcome) {},
		Apply:  func(context.Context, *Widget) (app.Result, error) { return app.Result{}, errors.New("boom") },
	}, app.Options{Recorder: &events})
	f.Create("w")
	f.pass()
	f.pass()
	require.Equal(t, []string{"Warning Failed Apply: boom"}, events.all())
}
