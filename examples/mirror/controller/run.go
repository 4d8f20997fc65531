// Package controller reconciles Mirrors with the library's app and children packages.
package controller

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/mirror/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "mirror"

// release must rise when a CRD changes, so that older replicas leave it alone.
const release = "v0.2.0"

// Leader election. The rule names no Lease, since each shard has its own.
// +kubebuilder:rbac:namespace=mirror-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:namespace=mirror-system,groups="",resources=events,verbs=create

// Installing and guarding the CRD.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=mirrors.mirror.example.com,verbs=get;list;watch;update

// Run installs the CRD and runs the operator until ctx ends. It may be called
// again in the same process. With zero flags it opens no port and holds no Lease.
func Run(ctx context.Context, cfg *rest.Config, flags app.Flags) error {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	install := crdinstall.Options{Release: release, FieldManager: name}
	crds, err := crdinstall.Install(ctx, cfg, config.CRDs, install)
	if err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	mgr, err := app.NewManager(cfg, flags, ctrl.Options{
		Scheme: scheme,
		Logger: ctrl.LoggerFrom(ctx),
		// A Get of a Secret through the manager's client must fail, not cache them all.
		Cache: cache.Options{ReaderFailOnMissingInformer: true},
		// Controller names are never released, and Run may be called again.
		Controller:                    ctrlconfig.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 4},
		LeaderElectionID:              name,
		LeaderElectionReleaseOnCancel: true,
	}, &v1alpha1.Mirror{})
	if err != nil {
		return err
	}
	if err := errors.Join(crdguard.Add(mgr, crds, install, crdguard.Options{}), setUp(mgr)); err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	return mgr.Start(ctx)
}
