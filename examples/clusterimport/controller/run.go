// Package controller reconciles ManagedClusters by hand, with the library's
// source, handler, finalizer and status packages.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "clusterimport"

// Options configures [Run].
type Options struct {
	// LeaderElect reconciles only while holding a Lease. Off by default.
	LeaderElect bool
	// LeaderElectionNamespace is where the Lease is. The default is the Pod's namespace.
	LeaderElectionNamespace string
	// MetricsBindAddress serves /metrics. By default, or if "0", it is not served.
	MetricsBindAddress string
	// HealthProbeBindAddress serves /healthz and /readyz. By default, or if "0",
	// they are not served.
	HealthProbeBindAddress string
}

// Leader election. RBAC cannot limit a create to one name.
// +kubebuilder:rbac:namespace=clusterimport-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=clusterimport-system,groups=coordination.k8s.io,resources=leases,resourceNames=clusterimport,verbs=get;update
// +kubebuilder:rbac:namespace=clusterimport-system,groups="",resources=events,verbs=create

// Run installs the CRD and runs the operator until ctx ends. It may be called
// again in the same process.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := installCRDs(ctx, cfg); err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := manager.New(cfg, manager.Options{
		Scheme: scheme,
		Logger: log.FromContext(ctx),
		// A Get of a Secret through the manager's client must fail, not cache them all.
		Cache:                         cache.Options{ReaderFailOnMissingInformer: true},
		Metrics:                       server.Options{BindAddress: cmp.Or(opts.MetricsBindAddress, "0")},
		HealthProbeBindAddress:        opts.HealthProbeBindAddress,
		LeaderElection:                opts.LeaderElect,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       opts.LeaderElectionNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("create the manager: %w", err)
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), setUp(mgr)); err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	return mgr.Start(ctx)
}

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=managedclusters.clusterimport.example.com,verbs=get;update

func installCRDs(ctx context.Context, cfg *rest.Config) error {
	crds, err := crdinstall.Load(config.CRDs)
	if err != nil {
		return err
	}
	// Raise the release when the CRD changes, so that older replicas leave it alone.
	installer, err := crdinstall.New(cfg, crdinstall.Options{Release: "v0.1.0", FieldManager: name})
	if err != nil {
		return err
	}
	_, err = installer.Apply(ctx, crds)
	return err
}
