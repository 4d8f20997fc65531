package source_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/source"
)

// A controller is fed by an informer that the program already has.
func ExampleNew() {
	setUp := func(ctx context.Context, mgr manager.Manager, factory informers.SharedInformerFactory, r reconcile.Reconciler) error {
		secrets, err := source.New("secrets", factory.Core().V1().Secrets().Informer(),
			&handler.TypedEnqueueRequestForObject[*corev1.Secret]{}, source.Options[*corev1.Secret]{})
		if err != nil {
			return err
		}
		factory.Start(ctx.Done())
		return builder.ControllerManagedBy(mgr).Named("secrets").WatchesRawSource(secrets).Complete(r)
	}
	_ = setUp
}

// Only labelled Secrets are cached, and the reconciler reads the cache that woke it.
func ExampleNewFiltered() {
	setUp := func(mgr manager.Manager) error {
		tokens, err := source.NewFiltered(mgr, "tokens", &corev1.Secret{}, source.FilteredOptions[*corev1.Secret]{
			Labels: labels.SelectorFromSet(labels.Set{"example.com/token": "true"}),
		})
		if err != nil {
			return err
		}
		events, err := source.New("tokens", tokens.Informer(),
			&handler.TypedEnqueueRequestForObject[*corev1.Secret]{}, source.Options[*corev1.Secret]{})
		if err != nil {
			return err
		}
		return builder.ControllerManagedBy(mgr).Named("tokens").WatchesRawSource(events).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				token, err := tokens.Get(ctx, req.NamespacedName)
				if err != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				log.FromContext(ctx).Info("Found a token", "type", token.Type)
				return reconcile.Result{}, nil
			}))
	}
	_ = setUp
}

// The controller starts whether or not the cluster has the ServiceMonitor CRD.
func ExampleNewFiltered_optionalKind() {
	setUp := func(mgr manager.Manager) (*source.Filtered[*unstructured.Unstructured], error) {
		monitor := &unstructured.Unstructured{}
		monitor.SetAPIVersion("monitoring.coreos.com/v1")
		monitor.SetKind("ServiceMonitor")
		return source.NewFiltered(mgr, "monitors", monitor, source.FilteredOptions[*unstructured.Unstructured]{Optional: true})
	}
	_ = setUp
}
