package testenv_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// scene is one namespace, in which each write is followed by rest.
type scene struct {
	*testing.T
	server  *testenv.Server
	ns      string
	rest    func()
	rollout func(client.Object, testenv.Rollout) error
}

func newScene(t *testing.T, server *testenv.Server, namespace string) *scene {
	return &scene{
		T: t, server: server, ns: namespace,
		rest:    func() { require.NoError(t, server.Settle(t.Context())) },
		rollout: func(obj client.Object, end testenv.Rollout) error { return server.SetRollout(t.Context(), obj, end) },
	}
}

func (s *scene) then(err error) {
	s.Helper()
	require.NoError(s, err)
	s.rest()
}

// create first decodes each patch into obj.
func (s *scene) create(obj client.Object, patches ...string) client.Object {
	s.Helper()
	for _, patch := range patches {
		require.NoError(s, json.Unmarshal([]byte(patch), obj))
	}
	s.then(s.server.Client().Create(s.Context(), obj))
	return obj
}

func (s *scene) patch(obj client.Object, patch string) {
	s.Helper()
	s.then(s.server.Client().Patch(s.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (s *scene) image(obj client.Object, image string) {
	s.Helper()
	s.patch(obj, `{"spec":{"template":{"spec":{"containers":[{"name":"a","image":"`+image+`"}]}}}}`)
}

func (s *scene) delete(obj client.Object, opts ...client.DeleteOption) {
	s.Helper()
	s.then(s.server.Client().Delete(s.Context(), obj, opts...))
}

func (s *scene) set(obj client.Object, end testenv.Rollout) {
	s.Helper()
	s.then(s.rollout(obj, end))
}

func (s *scene) evict(name string) error {
	return s.server.Client().SubResource("eviction").Create(s.Context(), s.pod(name), &policyv1.Eviction{})
}

func live[T client.Object](s *scene, obj T) T {
	s.Helper()
	require.NoError(s, s.server.Client().Get(s.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

func (s *scene) pods() []corev1.Pod {
	var list corev1.PodList
	require.NoError(s, s.server.Client().List(s.Context(), &list, client.InNamespace(s.ns)))
	return list.Items
}

func (s *scene) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.ns, Name: name}
}

func (s *scene) pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: s.named(name), Spec: podTemplate().Spec}
}

func (s *scene) claim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: s.named(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// statefulSet has three replicas, each with a claim.
func (s *scene) statefulSet() *appsv1.StatefulSet {
	claim := s.claim("data")
	claim.Namespace = ""
	return &appsv1.StatefulSet{ObjectMeta: s.named("db"), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(3)), ServiceName: "peers", Selector: selector(), Template: podTemplate(), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim},
	}}
}

// deployment has four replicas.
func (s *scene) deployment() *appsv1.Deployment {
	d := deployment(s.ns, "web")
	d.Spec.Replicas = new(int32(4))
	return d
}

func (s *scene) replicaSet() *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: s.named("set"), Spec: appsv1.ReplicaSetSpec{Selector: selector(), Template: podTemplate()}}
}

func (s *scene) daemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: s.named("agent"), Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: podTemplate()}}
}

func (s *scene) job() *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: s.named("task"), Spec: batchv1.JobSpec{Template: podTemplate()}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

func (s *scene) budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: s.named("budget"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector()}}
}
