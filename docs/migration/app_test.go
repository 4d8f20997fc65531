package migration

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/app"
)

func setUpApp(mgr ctrl.Manager, cloud *Cloud) error {
	widgets, err := app.New(mgr, app.Hooks[*Widget]{
		Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
			id, err := cloud.Ensure(ctx, w.UID, w.Spec.Size)
			if err == nil {
				w.Status.ID = id
			}
			return app.Result{}, err
		},
		Cleanup: func(ctx context.Context, w *Widget) (app.Result, error) {
			return app.Result{}, cloud.Delete(ctx, w.UID)
		},
	}, app.Options{Finalizer: finalizerName})
	if err != nil {
		return err
	}
	return widgets.Builder().Complete(widgets)
}
