package app_test

import (
	"context"
	"errors"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func ExampleShard() {
	var (
		cfg      *rest.Config
		scheme   = testfixture.Scheme()
		selector = "example.com/shard=a" // from --watch-label-selector
	)
	opts := manager.Options{Scheme: scheme, LeaderElection: true, LeaderElectionID: "widgets"}
	if err := app.Shard(&opts, selector, &Widget{}); err != nil {
		log.Fatal(err)
	}
	mgr, err := manager.New(cfg, opts)
	if err != nil {
		log.Fatal(err)
	}
	_ = mgr // add the App as usual
}

func ExampleMonitorWatches() {
	var cfg *rest.Config
	cfg, watches := app.MonitorWatches(cfg)
	mgr, err := manager.New(cfg, manager.Options{HealthProbeBindAddress: ":8081"})
	if err != nil {
		log.Fatal(err)
	}
	widgets, err := app.New(mgr, app.Hooks[*Widget]{Apply: succeed}, app.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = errors.Join(
		mgr.AddReadyzCheck("watches", watches),
		widgets.Builder().Complete(widgets),
	)
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLeavePolicy() {
	var (
		mgr            manager.Manager
		apply, cleanup func(context.Context, *Widget) (app.Result, error)
	)
	widgets, err := app.New(mgr, app.Hooks[*Widget]{
		Manages: func(w *Widget) bool { return w.Labels["example.com/class"] == "internal" },
		Apply:   apply,
		Cleanup: cleanup,
	}, app.Options{Finalizer: "example.com/internal", OnLeave: app.LeaveCleanup})
	if err != nil {
		log.Fatal(err)
	}
	_ = widgets
}

func ExampleRetryAfter() {
	var callCloud func(context.Context) (retryAfter time.Duration, err error)
	apply := func(ctx context.Context, _ *Widget) (app.Result, error) {
		retryAfter, err := callCloud(ctx)
		return app.Result{}, app.RetryAfter(err, retryAfter)
	}
	_ = app.Hooks[*Widget]{Apply: apply}
}

func ExampleCheckpoint() {
	var (
		takeBackup  func(context.Context) (id string, err error)
		dropOldData func(context.Context) error
	)
	apply := func(ctx context.Context, w *Widget) (_ app.Result, err error) {
		if w.Status.ID == "" {
			if w.Status.ID, err = takeBackup(ctx); err != nil {
				return app.Result{}, err
			}
		}
		if err := app.Checkpoint(ctx, w); err != nil {
			return app.Result{}, err
		}
		return app.Result{}, dropOldData(ctx)
	}
	_ = app.Hooks[*Widget]{Apply: apply}
}

// label sets a label from inside a hook, and keeps the hook's unsaved status.
func label(ctx context.Context, c client.Client, w *Widget) error {
	labelled := w.DeepCopy()
	metav1.SetMetaDataLabel(&labelled.ObjectMeta, "example.com/id", w.Status.ID)
	return c.Patch(ctx, labelled, client.MergeFrom(w))
}
