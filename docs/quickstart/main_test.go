package main

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

func cluster() testenv.Options {
	return testenv.Options{CRDs: testenv.FS(crds), Scheme: newScheme()}
}

func blog() *Site {
	return &Site{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}, Spec: SiteSpec{Image: "web:1"}}
}

func TestASiteKeepsItsDeploymentUntilItIsDeleted(t *testing.T) {
	server := testenv.NewWith(t, cluster())
	cfg, counter := testenv.Count(server.Config())
	testenv.Run(t, func(ctx context.Context) error { return run(ctx, cfg) })

	c, site := server.Client(), blog()
	require.NoError(t, c.Create(t.Context(), site))
	testenv.WaitFor(t, c, site, func(s *Site) bool { return status.IsTrue(s, status.Ready) })

	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}}
	byHand := `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]`
	require.NoError(t, c.Patch(t.Context(), web, client.RawPatch(types.JSONPatchType, []byte(byHand))))
	testenv.WaitFor(t, c, web, func(d *appsv1.Deployment) bool { return d.Spec.Template.Spec.Containers[0].Image == "web:1" })
	require.Len(t, counter.Requests().For("services").Writes(), 1, "a child that is right is not written again")

	require.NoError(t, c.Delete(t.Context(), site))
	testenv.WaitGone(t, c, web)
}
