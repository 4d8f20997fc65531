package controller_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/controller"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestImportSurvivesEveryFault(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	ca, _, err := cert.GenerateSelfSignedCertKey("east.example.com", nil, nil)
	require.NoError(t, err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "east"}}
	cluster := &v1alpha1.ManagedCluster{ObjectMeta: namespace.ObjectMeta, Spec: v1alpha1.ManagedClusterSpec{Server: "https://one"}}
	token := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: v1alpha1.TokenSecret},
		Data:       map[string][]byte{"token": []byte("example")},
	}
	authority := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: "ca", Labels: map[string]string{v1alpha1.CALabel: "true"}},
		Data:       map[string][]byte{"ca.crt": ca},
	}

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		east := sweptCluster{c.Client}
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error {
				return controller.Run(ctx, cfg, controller.Options{})
			},
			Steps: []faults.Step{
				{Name: "import", Do: c.Create(namespace, token, authority, cluster), Check: east.publishes("https://one")},
				{Name: "delete", Do: c.Delete(cluster), Check: east.isGone},
				{Name: "import-again", Do: c.Create(cluster), Check: east.publishes("https://one")},
				{Name: "move", Do: c.Patch(cluster, `{"spec":{"server":"https://two"}}`), Check: east.publishes("https://two")},
				{Name: "revoke", Do: c.Delete(token), Check: east.publishes("")},
			},
		}
	}, faults.Options{Scheme: scheme})
}

// sweptCluster checks the ManagedCluster "east".
type sweptCluster struct{ client client.Client }

// publishes checks the status and the connection. An empty server means none.
func (s sweptCluster) publishes(server string) func(context.Context) error {
	return func(ctx context.Context) error {
		cluster := &v1alpha1.ManagedCluster{}
		if err := s.client.Get(ctx, client.ObjectKey{Name: "east"}, cluster); err != nil {
			return err
		}
		valid := server != ""
		if status.IsTrue(cluster, status.Ready) != valid || status.IsTrue(cluster, v1alpha1.Published) != valid ||
			cluster.Status.ObservedGeneration != cluster.Generation || len(cluster.Finalizers) != 1 {
			return fmt.Errorf("generation %d has finalizers %v and status %+v", cluster.Generation, cluster.Finalizers, cluster.Status)
		}
		return s.hasConnectionTo(ctx, server)
	}
}

func (s sweptCluster) isGone(ctx context.Context) error {
	var clusters v1alpha1.ManagedClusterList
	if err := s.client.List(ctx, &clusters); err != nil {
		return err
	}
	if len(clusters.Items) > 0 {
		return errors.New("the cluster is still there")
	}
	return s.hasConnectionTo(ctx, "")
}

func (s sweptCluster) hasConnectionTo(ctx context.Context, server string) error {
	var all corev1.ConfigMapList
	if err := s.client.List(ctx, &all, client.InNamespace("east")); err != nil {
		return err
	}
	if (server == "" && len(all.Items) == 0) || (server != "" && len(all.Items) == 1 && all.Items[0].Data["server"] == server) {
		return nil
	}
	return fmt.Errorf("want a connection to %q, but there are %d ConfigMaps: %v", server, len(all.Items), all.Items)
}
