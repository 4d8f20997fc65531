package faults_test

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

var scheme = faults.WidgetScheme()

// WidgetReconciler is written as kubebuilder's tutorial would.
type WidgetReconciler struct{ client.Client }

func (r *WidgetReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&faults.Widget{}).Owns(&appsv1.Deployment{}).Complete(r)
}

func (r *WidgetReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var widget faults.Widget
	if err := r.Get(ctx, req.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
		if child.Spec.Selector == nil {
			child.Spec.Template.Labels = map[string]string{"widget": req.Name}
			child.Spec.Selector = &metav1.LabelSelector{MatchLabels: child.Spec.Template.Labels}
			child.Spec.Template.Spec.Containers = []corev1.Container{{Name: "widget", Image: "widget"}}
		}
		return ctrl.SetControllerReference(&widget, child, r.Scheme())
	})
	if err == nil && child.Status.ReadyReplicas > 0 && widget.Status.ID == "" {
		widget.Status.ID = string(child.UID)
		err = r.Status().Update(ctx, &widget)
	}
	return ctrl.Result{}, err
}

func TestSweep(t *testing.T) {
	samples := faults.Samples(t, "testdata/config/samples")
	operator := faults.Manager(scheme, func(ctx context.Context, mgr ctrl.Manager) error {
		return (&WidgetReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
	})
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: operator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(samples...)},
			{Name: "delete", Do: c.Delete(samples...)},
		}}
	}, faults.Options{Server: testenv.Options{
		Scheme: scheme,
		CRDs:   testenv.Paths("testdata/config/crd/bases"),
	}})
}
