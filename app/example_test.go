package app_test

import (
	"context"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/status"
)

func Example() {
	var (
		mgr            manager.Manager
		validate       func(*Widget) error
		apply, cleanup func(context.Context, *Widget) (app.Result, error)
	)
	widgets, err := app.New(mgr, app.Hooks[*Widget]{
		Validate: validate,
		Refs: func(w *Widget) []handler.Ref {
			return []handler.Ref{{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: w.Namespace, Name: w.Spec.Secret}}
		},
		Apply:      apply,
		Cleanup:    cleanup,
		Paused:     app.AnnotationIsTrue[*Widget]("example.com/paused"),
		SyncPeriod: app.AnnotationDuration[*Widget]("example.com/sync-period", time.Hour),
	}, app.Options{
		Finalizer: "example.com/cleanup",
		RefKinds:  []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true}},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = widgets.Builder().
		Owns(&appsv1.Deployment{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(widgets)
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleReportConditions() {
	report := func(w *Widget, o app.Outcome) {
		app.ReportConditions(w, o, status.Dependent{Type: "Configured"}, status.Dependent{Type: "Deployed"})
	}

	w := &Widget{}
	status.Set(w, "Configured", metav1.ConditionTrue, "Valid", "")
	status.Set(w, "Deployed", metav1.ConditionFalse, "RollingOut", "1 of 3 replicas")
	report(w, app.Outcome{State: app.Succeeded})
	for _, c := range w.Status.Conditions[2:] {
		fmt.Println(c.Type, c.Status, c.Reason)
	}
	// Output:
	// Ready False RollingOut
	// Reconciling True RollingOut
}

func ExampleSaveProgress() {
	apply := func(ctx context.Context, w *Widget) (app.Result, error) {
		for w.Status.Count < w.Spec.Size {
			w.Status.Count++ // after one slow step
			_ = app.SaveProgress(ctx, w)
		}
		return app.Result{}, nil
	}

	// A hook is a plain function.
	w := &Widget{}
	w.Spec.Size = 3
	_, err := apply(context.Background(), w)
	fmt.Println(w.Status.Count, err)
	// Output: 3 <nil>
}
