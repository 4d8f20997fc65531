package testenv_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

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

// operate is an operator that reads its Pods. It lists the members that are down, and the size of each volume.
func operate(cfg *rest.Config, db *appsv1.StatefulSet) func(context.Context) error {
	return func(ctx context.Context) error {
		mgr, err := ctrl.NewManager(cfg, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)}})
		if err != nil {
			return err
		}
		c := mgr.GetClient()
		report := func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			var pods corev1.PodList
			var claims corev1.PersistentVolumeClaimList
			if err := errors.Join(c.List(ctx, &pods, client.InNamespace(db.Namespace)), c.List(ctx, &claims, client.InNamespace(db.Namespace))); err != nil {
				return ctrl.Result{}, err
			}
			health := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: "health"}, Data: map[string]string{}}
			for _, pod := range pods.Items {
				if len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
					health.Data[pod.Name] = "down"
				}
			}
			for _, claim := range claims.Items {
				health.Data[claim.Name] = claim.Status.Capacity.Storage().String() + " of " + claim.Spec.Resources.Requests.Storage().String()
			}
			return ctrl.Result{}, c.Update(ctx, health)
		}
		one := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
		err = ctrl.NewControllerManagedBy(mgr).Named("db").Watches(&corev1.Pod{}, one).Watches(&corev1.PersistentVolumeClaim{}, one).Complete(reconcile.Func(report))
		if err != nil {
			return err
		}
		return mgr.Start(ctx)
	}
}

func TestAnOperatorThatReadsItsPodsNeedsNoFakeController(t *testing.T) {
	t.Parallel()
	server := testenv.New(t)
	c, ctx, namespace := server.Client(), t.Context(), server.Namespace(t)
	s := newScene(t, server, namespace)
	require.NoError(t, c.Create(ctx, &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: "disk"},
		Provisioner:          "example.com/disk",
		AllowVolumeExpansion: new(true),
	}))
	db, health := s.statefulSet(), &corev1.ConfigMap{ObjectMeta: s.named("health")}
	db.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new("disk")
	s.create(health)
	s.create(db)
	testenv.Run(t, operate(server.Config(), db))

	member := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db-1"}}
	require.NoError(t, server.SetRollout(ctx, member, testenv.RolloutCrashing))
	testenv.WaitFor(t, c, health, func(h *corev1.ConfigMap) bool { return h.Data["db-1"] == "down" })

	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "data-db-0"}}
	require.NoError(t, server.SetRollout(ctx, claim, testenv.RolloutHeld))
	grow := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`))
	require.NoError(t, c.Patch(ctx, claim, grow))
	testenv.WaitFor(t, c, health, func(h *corev1.ConfigMap) bool { return h.Data["data-db-0"] == "1Gi of 2Gi" })
	s.rest()
	require.Equal(t, "1Gi", live(s, claim).Status.Capacity.Storage().String())

	require.NoError(t, server.SetRollout(ctx, claim, testenv.RolloutComplete))
	testenv.WaitFor(t, c, health, func(h *corev1.ConfigMap) bool { return h.Data["data-db-0"] == "2Gi of 2Gi" })
}
