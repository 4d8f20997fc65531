package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
)

// An apply names its object, so unlike a plain create it can be limited to one name.
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=clusterimport-connection,verbs=create;patch;delete

var errNameTaken = errors.New("someone else's ConfigMap has that name")

// publish tells other components how to reach the cluster. The ConfigMap stands
// for anything that garbage collection cannot remove, such as a DNS record, so
// it has no owner reference.
func (r *reconciler) publish(ctx context.Context, cluster *v1alpha1.ManagedCluster, caPEM string) error {
	key := connectionKey(cluster)
	// The write is conditional on the version that was seen. No ConfigMap has the
	// version 1, so with that the apply can only create one.
	version := "1"
	seen, err := r.connections.Get(ctx, key)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case !isMarked(seen) && !isKnown(seen, cluster):
		return fmt.Errorf("publish ConfigMap %s: %w", key, errNameTaken)
	case isMarked(seen) && seen.Data["server"] == cluster.Spec.Server && seen.Data["ca.crt"] == caPEM:
		cluster.Status.ConnectionUID = seen.UID
		return nil
	default:
		version = seen.ResourceVersion
	}
	want := corev1ac.ConfigMap(key.Name, key.Namespace).WithResourceVersion(version).
		WithAnnotations(map[string]string{v1alpha1.ClusterAnnotation: cluster.Name}).
		WithData(map[string]string{"server": cluster.Spec.Server, "ca.crt": caPEM})
	if err := r.client.Apply(ctx, want, client.ForceOwnership); err != nil {
		return fmt.Errorf("publish ConfigMap %s: %w", key, err)
	}
	cluster.Status.ConnectionUID = *want.UID
	return nil
}

// isMarked says that we published the ConfigMap. In a copy, the annotation names another namespace.
func isMarked(connection *corev1.ConfigMap) bool {
	return connection.Annotations[v1alpha1.ClusterAnnotation] == connection.Namespace
}

// isKnown says that we published the ConfigMap for this cluster, though it lacks the annotation.
func isKnown(connection *corev1.ConfigMap, cluster *v1alpha1.ManagedCluster) bool {
	if cluster.Status.ConnectionUID != "" {
		return connection.UID == cluster.Status.ConnectionUID
	}
	return !metav1.HasAnnotation(connection.ObjectMeta, v1alpha1.ClusterAnnotation) &&
		slices.ContainsFunc(connection.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == name })
}

// withdrawIfSeen trusts the cache: if that is behind, its event brings another reconcile.
func (r *reconciler) withdrawIfSeen(ctx context.Context, cluster *v1alpha1.ManagedCluster) error {
	seen, err := r.connections.Get(ctx, connectionKey(cluster))
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return r.deleteIfOurs(ctx, seen, cluster)
}

// withdraw asks the server, so that the cluster never goes before its connection.
func (r *reconciler) withdraw(ctx context.Context, cluster *v1alpha1.ManagedCluster) (gone bool, err error) {
	var stored corev1.ConfigMapList
	err = r.live.List(ctx, &stored, client.InNamespace(cluster.Name), client.MatchingFields{"metadata.name": v1alpha1.ConnectionConfigMap})
	if err != nil || len(stored.Items) == 0 {
		return err == nil, err
	}
	connection := &stored.Items[0]
	ours := isMarked(connection) || isKnown(connection, cluster)
	return !ours || len(connection.Finalizers) == 0, r.deleteIfOurs(ctx, connection, cluster)
}

// withdrawLeftover deletes a connection whose cluster is gone. A finalizer cannot prevent
// those: a leader that was frozen may publish after its successor has cleaned up.
func (r *reconciler) withdrawLeftover(ctx context.Context, clusterName string) error {
	cluster := &v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: clusterName}}
	seen, err := r.connections.Get(ctx, connectionKey(cluster))
	if err != nil || !isMarked(seen) {
		return client.IgnoreNotFound(err)
	}
	// The cache also lacks a cluster that is new, or another shard's.
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cluster), cluster); !apierrors.IsNotFound(err) {
		return err
	}
	return r.deleteIfOurs(ctx, seen, cluster)
}

func (r *reconciler) deleteIfOurs(ctx context.Context, connection *corev1.ConfigMap, cluster *v1alpha1.ManagedCluster) error {
	if connection.DeletionTimestamp != nil || !isMarked(connection) && !isKnown(connection, cluster) {
		return nil
	}
	err := r.client.Delete(ctx, connection, client.Preconditions{UID: &connection.UID, ResourceVersion: &connection.ResourceVersion})
	if err != nil { // also a 404, which a webhook can give; the retry looks whether it is gone
		return fmt.Errorf("withdraw ConfigMap %s: %w", connectionKey(cluster), err)
	}
	return nil
}

func connectionKey(cluster *v1alpha1.ManagedCluster) client.ObjectKey {
	return client.ObjectKey{Namespace: cluster.Name, Name: v1alpha1.ConnectionConfigMap}
}
