package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// labelsPods copies each Pod's address to a label.
func labelsPods(_ context.Context, mgr ctrl.Manager) error {
	c := mgr.GetClient()
	return ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.AsReconciler(c, podLabeler{c}))
}

type podLabeler struct{ client.Client }

func (l podLabeler) Reconcile(ctx context.Context, pod *corev1.Pod) (ctrl.Result, error) {
	if pod.Labels["address"] == pod.Status.PodIP {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, l.Patch(ctx, pod, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"address":%q}}}`, pod.Status.PodIP)))
}

func TestEachRunGetsTheSamePodsAndNoClaimOfTheLast(t *testing.T) {
	t.Parallel()
	labels := map[string]string{"app": "db"}
	set := &appsv1.StatefulSet{ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}}}},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}}},
	}}
	Sweep(t, func(c Cluster) Scenario {
		create := func(ctx context.Context) error {
			var claims corev1.PersistentVolumeClaimList
			if err := c.Client.List(ctx, &claims); err != nil || len(claims.Items) > 0 {
				return errors.Join(err, errors.New("an earlier run has left a claim"))
			}
			return c.Create(namespace(), set)(ctx)
		}
		return Scenario{Operator: Manager(scheme.Scheme, labelsPods), Steps: []Step{{Name: "create", Do: create}}}
	}, Options{Setup: func(context.Context, *rest.Config) error { return nil }, Skip: only(CrashBefore, LostReply), Parallel: 1, Patience: time.Second})
}
