package handler_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

// A ConfigMap wakes every Deployment in its namespace, even if the first attempt
// to list them fails.
func ExampleNew() {
	setUp := func(mgr manager.Manager, r reconcile.Reconciler) error {
		neighbours, err := handler.New("neighbours", func(ctx context.Context, obj client.Object) ([]reconcile.Request, error) {
			var list appsv1.DeploymentList
			if err := mgr.GetClient().List(ctx, &list, client.InNamespace(obj.GetNamespace())); err != nil {
				return nil, err
			}
			var requests []reconcile.Request
			for _, d := range list.Items {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&d)})
			}
			return requests, nil
		}, handler.Options{})
		if err != nil {
			return err
		}
		return builder.ControllerManagedBy(mgr).For(&appsv1.Deployment{}).Watches(&corev1.ConfigMap{}, neighbours).Complete(r)
	}
	_ = setUp
}

func ExampleByNamespace() {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: "token"}}
	fmt.Println(handler.ByNamespace[*corev1.Secret](handler.ClusterScoped)(context.Background(), secret))
	fmt.Println(handler.ByNamespace[*corev1.Secret](handler.Namespaced)(context.Background(), secret))
	// Output:
	// [/east] <nil>
	// [east/east] <nil>
}

// A Deployment wakes when one of its image pull Secrets changes.
func ExampleTracker() {
	setUp := func(mgr manager.Manager) error {
		var tracker handler.Tracker
		secrets := schema.GroupKind{Kind: "Secret"}

		r := reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var d appsv1.Deployment
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, &d); err != nil {
				if apierrors.IsNotFound(err) {
					tracker.Forget(req.NamespacedName)
				}
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			var refs []handler.Ref
			for _, s := range d.Spec.Template.Spec.ImagePullSecrets {
				refs = append(refs, handler.Ref{Kind: secrets, Namespace: d.Namespace, Name: s.Name})
			}
			tracker.Set(req.NamespacedName, refs...)
			// Only now read the Secrets, through mgr.GetAPIReader().
			return reconcile.Result{}, nil
		})

		return builder.ControllerManagedBy(mgr).
			For(&appsv1.Deployment{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesMetadata(&corev1.Secret{}, tracker.Handler(secrets)).
			Complete(r)
	}
	_ = setUp
}
