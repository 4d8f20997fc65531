// Package controller reconciles EventBuses with the library's app package.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/config"
)

// name is that of the controller, its field manager and its Lease.
const name = "eventbus"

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
// +kubebuilder:rbac:namespace=eventbus-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=eventbus-system,groups=coordination.k8s.io,resources=leases,resourceNames=eventbus,verbs=get;update
// +kubebuilder:rbac:namespace=eventbus-system,groups="",resources=events,verbs=create

// Run installs the CRDs and runs the operator until ctx ends. It may be called
// again in the same process.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := installCRDs(ctx, cfg); err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	// Only our own children are cached, not every Secret in the cluster.
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{managedByLabel: name})}
	mgr, err := manager.New(cfg, manager.Options{
		Scheme: scheme,
		Logger: log.FromContext(ctx),
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: ours, &corev1.Service{}: ours, &appsv1.StatefulSet{}: ours,
		}},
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
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping), setUp(mgr)); err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	return mgr.Start(ctx)
}

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=eventbuses.eventbus.example.com;subscribers.eventbus.example.com,verbs=get;update

func installCRDs(ctx context.Context, cfg *rest.Config) error {
	crds, err := crdinstall.Load(config.CRDs)
	if err != nil {
		return err
	}
	// Raise the release when a CRD changes, so that older replicas leave it alone.
	installer, err := crdinstall.New(cfg, crdinstall.Options{Release: "v0.1.0", FieldManager: name})
	if err != nil {
		return err
	}
	_, err = installer.Apply(ctx, crds)
	return err
}
