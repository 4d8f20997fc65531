package children_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// Shop is the owner in the examples.
type Shop = testfixture.Widget

func Example() {
	var mgr manager.Manager // your own
	_ = setUpShops(mgr)
}

func setUpShops(mgr manager.Manager) error {
	kids, err := children.New(mgr, &Shop{}, children.Options{
		Domain: "shop.example.com",
		Kinds:  []client.Object{&corev1.Secret{}, &corev1.Service{}, &appsv1.Deployment{}},
	})
	if err != nil {
		return err
	}
	shops, err := app.New(mgr, app.Hooks[*Shop]{
		Apply: func(ctx context.Context, shop *Shop) (app.Result, error) {
			return app.ResultOf(kids.Apply(ctx, shop, []children.Child{
				{Object: password(shop.Name), Once: true},
				{Object: service(shop.Name)},
				{Object: deployment(shop.Name, "shop:2")},
			}))
		},
	}, app.Options{})
	if err != nil {
		return err
	}
	return shops.Builder().WatchesRawSource(kids.Source()).Complete(shops)
}

// An Applier needs nothing from package app.
func ExampleApplier_Apply() {
	var mgr manager.Manager
	var kids *children.Applier // from children.New

	_ = builder.ControllerManagedBy(mgr).For(&Shop{}).WatchesRawSource(kids.Source()).Complete(
		reconcile.AsReconciler(mgr.GetClient(), reconcile.ObjectReconciler[*Shop](shopReconciler{kids})))
}

type shopReconciler struct{ kids *children.Applier }

func (r shopReconciler) Reconcile(ctx context.Context, shop *Shop) (reconcile.Result, error) {
	settings := configMap(shop.Name, "currency", "EUR")
	_, err := r.kids.Apply(ctx, shop, []children.Child{
		{Object: settings},
		{Object: job(shop.Name+"-migrate-2", "shop:2")},
		{
			Object:    deployment(shop.Name, "shop:2"),
			Stage:     1, // after the Job has succeeded
			HandOver:  []string{"spec.replicas"},
			RestartOn: map[string]client.Object{"shop.example.com/settings": settings},
		},
	})
	return reconcile.Result{}, err
}

func ExampleApplier_Read() {
	var kids *children.Applier

	_ = func(ctx context.Context, shop *Shop) error {
		secret := password(shop.Name) // a new one, which Read replaces with the stored one
		if err := kids.Read(ctx, shop, secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		fmt.Println("it has", len(secret.Data), "keys")
		return nil
	}
}

func ExampleApplier_Plan() {
	var kids *children.Applier

	_ = func(ctx context.Context, shop *Shop, list []children.Child) error {
		plan, err := kids.Plan(ctx, shop, list)
		for _, child := range plan {
			fmt.Println(child.Action, child.Kind, child.Key)
		}
		return err
	}
}
