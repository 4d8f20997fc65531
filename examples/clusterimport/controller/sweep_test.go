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
	"k8s.io/apimachinery/pkg/types"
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

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		east := sweptCluster{c.Client}
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error {
				return controller.Run(ctx, cfg, controller.Options{})
			},
			Steps: []faults.Step{
				{Name: "import", Do: east.createWithCredentials(ca), Check: east.publishes("https://one")},
				{Name: "delete", Do: east.delete, Check: east.isGone},
				{Name: "import-again", Do: east.create, Check: east.publishes("https://one")},
				{Name: "move", Do: east.moveTo("https://two"), Check: east.publishes("https://two")},
				{Name: "revoke", Do: east.revokeToken, Check: east.publishes("")},
			},
		}
	}, faults.Options{Scheme: scheme})
}

// sweptCluster acts on the ManagedCluster "east".
type sweptCluster struct{ client client.Client }

func (sweptCluster) object() *v1alpha1.ManagedCluster {
	return &v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "east"}, Spec: v1alpha1.ManagedClusterSpec{Server: "https://one"}}
}

func (sweptCluster) token() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: v1alpha1.TokenSecret},
		Data:       map[string][]byte{"token": []byte("example")},
	}
}

func (s sweptCluster) create(ctx context.Context) error { return s.client.Create(ctx, s.object()) }

func (s sweptCluster) delete(ctx context.Context) error { return s.client.Delete(ctx, s.object()) }

func (s sweptCluster) revokeToken(ctx context.Context) error { return s.client.Delete(ctx, s.token()) }

func (s sweptCluster) createWithCredentials(ca []byte) func(context.Context) error {
	return func(ctx context.Context) error {
		return errors.Join(
			s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "east"}}),
			s.client.Create(ctx, s.token()),
			s.client.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: "ca", Labels: map[string]string{v1alpha1.CALabel: "true"}},
				Data:       map[string][]byte{"ca.crt": ca},
			}),
			s.create(ctx),
		)
	}
}

func (s sweptCluster) moveTo(server string) func(context.Context) error {
	return func(ctx context.Context) error {
		return s.client.Patch(ctx, s.object(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"server":%q}}`, server)))
	}
}

// publishes checks the status and the connection. An empty server means none.
func (s sweptCluster) publishes(server string) func(context.Context) error {
	return func(ctx context.Context) error {
		cluster := s.object()
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(cluster), cluster); err != nil {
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
