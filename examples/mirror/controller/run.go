// Package controller reconciles Mirrors with the library's app package.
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
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/mirror/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "mirror"

// release must rise when the CRD changes, so that older replicas leave it alone.
const release = "v0.1.0"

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
// +kubebuilder:rbac:namespace=mirror-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=mirror-system,groups=coordination.k8s.io,resources=leases,resourceNames=mirror,verbs=get;update
// +kubebuilder:rbac:namespace=mirror-system,groups="",resources=events,verbs=create

// Run installs the CRD and runs the operator until ctx ends. It may be called
// again in the same process.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	crds, err := installCRDs(ctx, cfg)
	if err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := manager.New(cfg, manager.Options{
		Scheme: scheme,
		Logger: log.FromContext(ctx),
		Cache: cache.Options{
			// A Get of a Secret through the manager's client must fail, not cache them all.
			ReaderFailOnMissingInformer: true,
			ByObject:                    map[client.Object]cache.ByObject{&corev1.Secret{}: {Transform: dropAnnotations}},
		},
		// Controller names are never released, and Run may be called again.
		Controller:                    ctrlconfig.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 4},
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
	err = errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		crdguard.Add(mgr, crds, crdguard.Options{Release: release, FieldManager: name}),
		setUp(mgr),
	)
	if err != nil {
		return fmt.Errorf("set up the controllers: %w", err)
	}
	return mgr.Start(ctx)
}

// dropAnnotations keeps a Secret's data out of the cache of their metadata:
// kubectl apply stores the whole Secret in an annotation.
func dropAnnotations(obj any) (any, error) {
	if o, ok := obj.(client.Object); ok {
		o.SetAnnotations(nil)
		o.SetManagedFields(nil)
	}
	return obj, nil
}

// Installing and guarding the CRD.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=mirrors.mirror.example.com,verbs=get;list;watch;update

func installCRDs(ctx context.Context, cfg *rest.Config) (*crdinstall.Set, error) {
	crds, err := crdinstall.Load(config.CRDs)
	if err != nil {
		return nil, err
	}
	installer, err := crdinstall.New(cfg, crdinstall.Options{Release: release, FieldManager: name})
	if err != nil {
		return nil, err
	}
	_, err = installer.Apply(ctx, crds)
	return crds, err
}
