package controller

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/source"
)

// +kubebuilder:rbac:groups=clusterimport.example.com,resources=managedclusters,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=clusterimport-connection,verbs=list;watch

func setUp(ctx context.Context, mgr manager.Manager) error {
	clusters, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.ManagedCluster{})
	if err != nil {
		return err
	}
	if err := mgr.AddReadyzCheck("clusters", synced(clusters.HasSynced)); err != nil {
		return err
	}
	// There is no generation filter. A reconcile may work from a copy that lacks our
	// last status write, and the event for that write is what puts it right.
	b := builder.ControllerManagedBy(mgr).
		Named(name).
		For(&v1alpha1.ManagedCluster{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, SkipNameValidation: new(true)})

	// No one selector picks both kinds of Secret, so each has its own cache.
	tokens, err := watch(mgr, b, "tokens", &corev1.Secret{}, source.FilteredOptions[*corev1.Secret]{
		Fields: fields.OneTermEqualSelector("metadata.name", v1alpha1.TokenSecret),
	})
	if err != nil {
		return err
	}
	authorities, err := watch(mgr, b, "authorities", &corev1.Secret{}, source.FilteredOptions[*corev1.Secret]{
		Labels: labels.SelectorFromSet(labels.Set{v1alpha1.CALabel: "true"}),
	})
	if err != nil {
		return err
	}
	connections, err := watch(mgr, b, "connections", &corev1.ConfigMap{}, source.FilteredOptions[*corev1.ConfigMap]{
		Fields: fields.OneTermEqualSelector("metadata.name", v1alpha1.ConnectionConfigMap),
	})
	if err != nil {
		return err
	}
	return b.Complete(&reconciler{
		client:      client.WithFieldOwner(mgr.GetClient(), name),
		live:        mgr.GetAPIReader(),
		tokens:      tokens,
		authorities: authorities,
		connections: connections,
	})
}

// watch adds a filtered cache whose objects wake the ManagedCluster that their
// namespace names. The replica is not ready until the cache has synced.
func watch[T client.Object](mgr manager.Manager, b *builder.Builder, what string, obj T, filter source.FilteredOptions[T]) (*source.Filtered[T], error) {
	cache, err := source.NewFiltered(mgr, what, obj, filter)
	if err != nil {
		return nil, err
	}
	toCluster, err := handler.New(what, handler.ByNamespace[T](handler.ClusterScoped), handler.Options{})
	if err != nil {
		return nil, err
	}
	events, err := source.New(what, cache.Informer(), toCluster, source.Options[T]{})
	if err != nil {
		return nil, err
	}
	b.WatchesRawSource(events)
	return cache, mgr.AddReadyzCheck(what, synced(cache.Informer().HasSynced))
}

// synced is the readiness check of one cache. A standby replica fills its caches too.
func synced(hasSynced func() bool) healthz.Checker {
	return func(*http.Request) error {
		if !hasSynced() {
			return errors.New("the cache has not synced")
		}
		return nil
	}
}
