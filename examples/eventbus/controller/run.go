// Package controller reconciles each EventBus with the library's app and children packages.
package controller

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "eventbus"

// release must rise when a CRD changes, so that older replicas leave it alone.
const release = "v0.2.0"

// Leader election. The rule names no Lease, since each shard has its own.
// +kubebuilder:rbac:namespace=eventbus-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:namespace=eventbus-system,groups="",resources=events,verbs=create

// Installing the CRDs.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=eventbuses.eventbus.example.com;subscribers.eventbus.example.com,verbs=get;update

// Run installs the CRDs and runs the operator until ctx ends. It may be called
// again in the same process. With zero flags it opens no port and holds no Lease.
func Run(ctx context.Context, cfg *rest.Config, flags app.Flags) error {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	if _, err := crdinstall.Install(ctx, cfg, config.CRDs, crdinstall.Options{Release: release, FieldManager: name}); err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	mgr, err := app.NewManager(cfg, flags, ctrl.Options{
		Scheme: scheme,
		Logger: ctrl.LoggerFrom(ctx),
		// Controller names are never released, and Run may be called again.
		Controller:                    ctrlconfig.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 4},
		LeaderElectionID:              name,
		LeaderElectionReleaseOnCancel: true,
	}, &v1alpha1.EventBus{})
	if err != nil {
		return err
	}
	if err := setUp(mgr); err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	return mgr.Start(ctx)
}
