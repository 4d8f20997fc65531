package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
)

// An apply names its object, so unlike a plain create it can be limited to one name.
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=clusterimport-connection,verbs=create;patch;delete

// publish tells other components how to reach the cluster. The ConfigMap stands
// for anything that garbage collection cannot remove, such as a DNS record, so
// it has no owner reference.
func (r *reconciler) publish(ctx context.Context, cluster *v1alpha1.ManagedCluster, caPEM string) error {
	key := connectionKey(cluster)
	seen, err := r.connections.Get(ctx, key)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && seen.Data["server"] == cluster.Spec.Server && seen.Data["ca.crt"] == caPEM {
		return nil
	}
	want := corev1ac.ConfigMap(key.Name, key.Namespace).WithData(map[string]string{"server": cluster.Spec.Server, "ca.crt": caPEM})
	if err := r.client.Apply(ctx, want, client.ForceOwnership); err != nil {
		return fmt.Errorf("publish ConfigMap %s: %w", key, err)
	}
	return nil
}

// withdrawIfSeen trusts the cache: if that is behind, its event brings another reconcile.
func (r *reconciler) withdrawIfSeen(ctx context.Context, cluster *v1alpha1.ManagedCluster) error {
	if _, err := r.connections.Get(ctx, connectionKey(cluster)); err != nil {
		return client.IgnoreNotFound(err)
	}
	return r.withdraw(ctx, cluster)
}

// withdraw does not ask the cache, because after the clean-up no reconcile follows.
func (r *reconciler) withdraw(ctx context.Context, cluster *v1alpha1.ManagedCluster) error {
	key, connection := connectionKey(cluster), &corev1.ConfigMap{}
	connection.Namespace, connection.Name = key.Namespace, key.Name
	if err := r.client.Delete(ctx, connection); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("withdraw ConfigMap %s: %w", key, err)
	}
	return nil
}

func connectionKey(cluster *v1alpha1.ManagedCluster) client.ObjectKey {
	return client.ObjectKey{Namespace: cluster.Name, Name: v1alpha1.ConnectionConfigMap}
}
