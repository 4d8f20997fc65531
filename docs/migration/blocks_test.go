package migration

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/status"
)

func setUpBlocks(mgr ctrl.Manager, cloud *Cloud) error {
	return ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Complete(&reconciler{mgr.GetClient(), cloud})
}

type reconciler struct {
	client.Client
	cloud *Cloud
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	w := &Widget{}
	if err := r.Get(ctx, req.NamespacedName, w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if w.DeletionTimestamp != nil {
		if err := r.cloud.Delete(ctx, w.UID); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, finalizer.Remove(ctx, r.Client, w, finalizerName)
	}
	if err := finalizer.Add(ctx, r.Client, w, finalizerName); err != nil {
		return ctrl.Result{}, err
	}
	before := w.DeepCopy()
	id, err := r.cloud.Ensure(ctx, w.UID, w.Spec.Size)
	if err != nil {
		status.Set(w, status.Ready, metav1.ConditionFalse, "Failed", err.Error())
	} else {
		w.Status.ID = id
		status.Set(w, status.Ready, metav1.ConditionTrue, "Succeeded", "")
	}
	return ctrl.Result{}, errors.Join(err, status.Save(ctx, r.Client, before, w))
}
