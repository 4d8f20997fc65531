// Package controller reconciles ManagedClusters by hand, with the library's
// source, handler, finalizer and status packages.
package controller

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "clusterimport"

// release must rise when a CRD changes, so that older replicas leave it alone.
const release = "v0.2.0"

// Leader election. The rule names no Lease, since each shard has its own.
// +kubebuilder:rbac:namespace=clusterimport-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:namespace=clusterimport-system,groups="",resources=events,verbs=create

// Installing the CRD.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=managedclusters.clusterimport.example.com,verbs=get;update

// Run installs the CRD and runs the operator until ctx ends. It may be called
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
		// A Get of a Secret through the manager's client must fail, not cache them all.
		Cache:                         cache.Options{ReaderFailOnMissingInformer: true},
		LeaderElectionID:              name,
		LeaderElectionReleaseOnCancel: true,
	}, &v1alpha1.ManagedCluster{})
	if err != nil {
		return err
	}
	if err := setUp(ctx, mgr); err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	return mgr.Start(ctx)
}
