package testenv_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestTheManualsExample(t *testing.T) {
	t.Parallel()
	ctx, scheme := t.Context(), newScheme()
	server := testenv.NewWith(t, testenv.Options{
		CRDs:   testenv.Paths("testdata/crd"),
		Scheme: scheme,
	})
	c, namespace := server.Client(), server.Namespace(t)

	web := deployment(namespace, "web")
	require.NoError(t, server.SetRollout(ctx, web, testenv.RolloutHeld))
	require.NoError(t, c.Create(ctx, web))
	testenv.WaitFor(t, c, web, func(d *appsv1.Deployment) bool { return d.Status.UnavailableReplicas == 1 })

	require.NoError(t, server.SetRollout(ctx, web, testenv.RolloutComplete))
	testenv.WaitFor(t, c, web, func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 1 })

	deployments := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	testenv.Admit(t, server, deployments, func(d *appsv1.Deployment) error {
		if *d.Spec.Replicas > 3 {
			return errors.New("at most 3 replicas")
		}
		d.Spec.Template.Spec.Containers[0].Image = "mirrored:1"
		return nil
	}, testenv.AdmitOptions{})

	require.NoError(t, c.Update(ctx, web))
	require.Equal(t, "mirrored:1", web.Spec.Template.Spec.Containers[0].Image)
	big := deployment(namespace, "big")
	big.Spec.Replicas = new(int32(4))
	require.ErrorContains(t, c.Create(ctx, big), "at most 3 replicas")
}
