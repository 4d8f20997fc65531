package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/mirror/controller"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestMirrorSurvivesEveryFault(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	from := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "from"}}
	to := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "to", Labels: map[string]string{v1alpha1.AcceptLabel: "true"}}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "from", Name: "db"}, StringData: map[string]string{"key": "old"}}
	mirror := &v1alpha1.Mirror{ObjectMeta: secret.ObjectMeta, Spec: v1alpha1.MirrorSpec{SecretName: "db", Namespaces: []string{"to"}}}
	operator := func(ctx context.Context, cfg *rest.Config) error {
		return controller.Run(ctx, cfg, controller.Options{})
	}

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: operator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(from, to, secret, mirror), Check: copiesAre(c, "to/db=old")},
			{Name: "delete", Do: c.Delete(mirror), Check: copiesAre(c)},
			{Name: "create-again", Do: c.Create(mirror), Check: copiesAre(c, "to/db=old")},
			{Name: "rotate", Do: c.Patch(secret, `{"stringData":{"key":"new"}}`), Check: copiesAre(c, "to/db=new")},
		}}
	}, faults.Options{Scheme: scheme})
}

// copiesAre checks the copies in all namespaces, and that a Ready Mirror stands
// behind each.
func copiesAre(c faults.Cluster, want ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		var copies corev1.SecretList
		var mirrors v1alpha1.MirrorList
		if err := errors.Join(c.Client.List(ctx, &copies, client.HasLabels{v1alpha1.OwnerLabel}), c.Client.List(ctx, &mirrors)); err != nil {
			return err
		}
		var got []string
		for _, s := range copies.Items {
			got = append(got, fmt.Sprintf("%s/%s=%s", s.Namespace, s.Name, s.Data["key"]))
		}
		if !slices.Equal(got, want) || len(mirrors.Items) != len(want) {
			return fmt.Errorf("want the copies %q, but %d Mirrors have %q", want, len(mirrors.Items), got)
		}
		for _, m := range mirrors.Items {
			if !status.IsTrue(&m, status.Ready) {
				return fmt.Errorf("the Mirror is not Ready: %+v", m.Status)
			}
		}
		return nil
	}
}
