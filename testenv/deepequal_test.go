package testenv_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// reconcileDeployment is the common operator: it updates whatever is not the same.
func reconcileDeployment(ctx context.Context, c client.Client, namespace string, same func(want, live any) bool) error {
	want, live := deployment(namespace, "a"), &appsv1.Deployment{}
	want.Spec.Replicas = new(int32(1))
	err := c.Get(ctx, client.ObjectKeyFromObject(want), live)
	if apierrors.IsNotFound(err) {
		return c.Create(ctx, want)
	}
	if err != nil || same(want.Spec, live.Spec) {
		return err
	}
	live.Spec = want.Spec
	return c.Update(ctx, live)
}

func testDeepEqualOperator(t *testing.T, server *testenv.Server) {
	// usersTest passes if the operator writes nothing once its Deployment exists.
	usersTest := func(same func(want, live any) bool) string {
		return failure(t, time.Minute, func(tb testing.TB) {
			cfg, counter := testenv.Count(server.Config())
			c, namespace := newClient(t, cfg), server.Namespace(tb)
			require.NoError(tb, reconcileDeployment(tb.Context(), c, namespace, same))
			counter.Reset()
			require.NoError(tb, reconcileDeployment(tb.Context(), c, namespace, same))
			if writes := counter.Requests().Writes(); len(writes) > 0 {
				tb.Fatalf("at rest: %v", writes)
			}
		})
	}
	require.Contains(t, usersTest(reflect.DeepEqual), "at rest: [update deployments")
	require.Empty(t, usersTest(equality.Semantic.DeepDerivative))
}
