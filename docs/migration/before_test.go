package migration

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

func setUpBefore(mgr ctrl.Manager, cloud *Cloud) error {
	return ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Complete(&oldReconciler{mgr.GetClient(), cloud})
}

type oldReconciler struct {
	client.Client
	cloud *Cloud
}

func (r *oldReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	w := &Widget{}
	if err := r.Get(ctx, req.NamespacedName, w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if w.DeletionTimestamp != nil {
		if err := r.cloud.Delete(ctx, w.UID); err != nil {
			return ctrl.Result{}, err
		}
		controllerutil.RemoveFinalizer(w, finalizerName)
		return ctrl.Result{}, r.Update(ctx, w) // erases the fields that Widget lacks
	}
	if controllerutil.AddFinalizer(w, finalizerName) {
		return ctrl.Result{}, r.Update(ctx, w) // spends a whole reconcile
	}
	id, err := r.cloud.Ensure(ctx, w.UID, w.Spec.Size)
	if err != nil {
		return ctrl.Result{}, err // the status still says Ready
	}
	w.Status.ID = id
	meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{
		Type: "Ready", Status: metav1.ConditionTrue, Reason: "Succeeded", ObservedGeneration: w.Generation,
	})
	return ctrl.Result{}, r.Status().Update(ctx, w) // one new label, and the ID is lost
}
