package testenv_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAServerWithEverythingOn(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{
		CRDs:   testenv.Paths("../internal/testfixture/crd.yaml"),
		Scheme: testfixture.Scheme(),
	})
	c, ctx := srv.Client(), t.Context()
	run := func(name string, test func(t *testing.T, in metav1.ObjectMeta)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, metav1.ObjectMeta{Namespace: srv.Namespace(t), Name: "a"})
		})
	}
	read := func(t *testing.T, obj client.Object) {
		t.Helper()
		require.NoError(t, srv.Settle(ctx))
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(obj), obj))
	}

	for _, policy := range []metav1.DeletionPropagation{"Background", "Foreground", "Orphan"} {
		run("a custom resource is deleted with policy "+string(policy), func(t *testing.T, in metav1.ObjectMeta) {
			owner, child := &testfixture.Widget{ObjectMeta: in}, &corev1.Secret{ObjectMeta: in}
			require.NoError(t, c.Create(ctx, owner))
			require.NoError(t, controllerutil.SetControllerReference(owner, child, c.Scheme()))
			require.NoError(t, c.Create(ctx, child))
			read(t, child)
			require.NoError(t, c.Delete(ctx, owner, client.PropagationPolicy(policy)))
			testenv.WaitGone(t, c, owner)
			if policy == "Orphan" {
				read(t, child)
				require.Empty(t, child.OwnerReferences)
			} else {
				testenv.WaitGone(t, c, child)
			}
		})
	}
	run("a namespace waits for its contents", func(t *testing.T, in metav1.ObjectMeta) {
		ns, held := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.Namespace}}, &testfixture.Widget{ObjectMeta: in}
		held.Finalizers = []string{"example.com/hold"}
		require.NoError(t, c.Create(ctx, held))
		require.NoError(t, c.Delete(ctx, ns))
		read(t, ns)
		read(t, held)
		require.Equal(t, corev1.NamespaceTerminating, ns.Status.Phase)
		require.NotNil(t, held.DeletionTimestamp)
		held.Finalizers = nil
		require.NoError(t, c.Update(ctx, held))
		testenv.WaitGone(t, c, ns)
		require.True(t, apierrors.IsNotFound(c.Get(ctx, client.ObjectKeyFromObject(held), held)))
	})
	run("a roll-out completes, is held and fails", func(t *testing.T, in metav1.ObjectMeta) {
		d := deployment(in.Namespace, in.Name)
		require.NoError(t, c.Create(ctx, d))
		testenv.WaitFor(t, c, d, func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas == 1 })
		for _, step := range []struct {
			end      testenv.Rollout
			replicas int32
			ready    int32
			reason   string
		}{
			{testenv.RolloutHeld, 1, 1, "NewReplicaSetAvailable"},
			{testenv.RolloutHeld, 2, 1, "NewReplicaSetAvailable"},
			{testenv.RolloutComplete, 2, 2, "NewReplicaSetAvailable"},
			{testenv.RolloutFailed, 2, 0, "ProgressDeadlineExceeded"},
		} {
			require.NoError(t, srv.SetRollout(ctx, d, step.end))
			read(t, d)
			d.Spec.Replicas = &step.replicas
			require.NoError(t, c.Update(ctx, d))
			read(t, d)
			require.Equal(t, []any{d.Generation, step.ready, step.reason}, []any{d.Status.ObservedGeneration, d.Status.ReadyReplicas, d.Status.Conditions[1].Reason})
		}
	})
	run("StatefulSets and DaemonSets get ready", func(t *testing.T, in metav1.ObjectMeta) {
		sts := &appsv1.StatefulSet{ObjectMeta: in, Spec: appsv1.StatefulSetSpec{Selector: selector(), Template: podTemplate()}}
		ds := &appsv1.DaemonSet{ObjectMeta: in, Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: podTemplate()}}
		require.NoError(t, c.Create(ctx, sts))
		require.NoError(t, c.Create(ctx, ds))
		read(t, sts)
		read(t, ds)
		require.Equal(t, []int32{1, 1, 1}, []int32{sts.Status.ReadyReplicas, sts.Status.CurrentReplicas, ds.Status.NumberAvailable})
	})
	for end, want := range map[testenv.Rollout]batchv1.JobConditionType{testenv.RolloutComplete: batchv1.JobComplete, testenv.RolloutFailed: batchv1.JobFailed} {
		run("a Job that was held before it existed ends as "+string(want), func(t *testing.T, in metav1.ObjectMeta) {
			require.NoError(t, srv.SetRollout(ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace}}, testenv.RolloutHeld))
			job := &batchv1.Job{ObjectMeta: in, Spec: batchv1.JobSpec{Template: podTemplate()}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			require.NoError(t, c.Create(ctx, job))
			read(t, job)
			require.EqualValues(t, 1, job.Status.Active)
			require.NoError(t, srv.SetRollout(ctx, job, end))
			read(t, job)
			require.Equal(t, want, job.Status.Conditions[len(job.Status.Conditions)-1].Type)
		})
	}
	for name, test := range podTests() {
		run(name, func(t *testing.T, in metav1.ObjectMeta) { test(newScene(t, srv, in.Namespace)) })
	}
	run("a test puts up small webhooks", func(t *testing.T, in metav1.ObjectMeta) { testAdmit(t, srv, in) })
	run("the dependents of a kind that was added and then removed are collected", func(t *testing.T, in metav1.ObjectMeta) {
		set, err := crdinstall.LoadPaths("testdata/crd")
		require.NoError(t, err)
		installer, err := crdinstall.New(srv.Config(), crdinstall.Options{Force: true})
		require.NoError(t, err)
		_, err = installer.Apply(ctx, set)
		require.NoError(t, err)
		owner, child := parse(t, "{apiVersion: example.com/v2, kind: Timer, metadata: {namespace: "+in.Namespace+", name: a}}"), &corev1.Secret{ObjectMeta: in}
		require.NoError(t, c.Create(ctx, owner))
		require.NoError(t, controllerutil.SetControllerReference(owner, child, c.Scheme()))
		require.NoError(t, c.Create(ctx, child))
		read(t, child)
		_, err = installer.Delete(ctx, set)
		require.NoError(t, err)
		testenv.WaitGone(t, c, child)
	})
	run("the first request for a schema finds the CRDs", func(t *testing.T, _ metav1.ObjectMeta) {
		text, err := discovery.NewDiscoveryClientForConfigOrDie(srv.Config()).RESTClient().Get().AbsPath("/openapi/v3/apis/test.example.com/v1").DoRaw(ctx)
		require.NoError(t, err)
		require.Contains(t, string(text), `"kind":"Widget"`)
	})
	run("only a workload has a roll-out", func(t *testing.T, in metav1.ObjectMeta) {
		require.ErrorContains(t, srv.SetRollout(ctx, &corev1.Secret{ObjectMeta: in}, testenv.RolloutHeld), "is no Deployment")
		require.ErrorContains(t, srv.SetRollout(ctx, &corev1.Service{ObjectMeta: in}, testenv.RolloutCrashing), "can only be held")
	})
	run("a wait that fails shows the object, but no secret value", func(t *testing.T, in metav1.ObjectMeta) {
		secret := &corev1.Secret{ObjectMeta: in, Data: map[string][]byte{"token": []byte("x")}}
		never := func(tb testing.TB) { testenv.WaitFor(tb, c, secret, func(*corev1.Secret) bool { return false }) }
		require.Contains(t, failure(t, 2*time.Second, never), `secrets "a" not found`)
		require.NoError(t, c.Create(ctx, secret))
		text := failure(t, time.Second, never)
		require.Contains(t, text, "Secret "+in.Namespace+"/a did not meet the condition")
		require.Contains(t, text, "token: (hidden)")
		require.NotContains(t, text, "managedFields")
		require.Contains(t, failure(t, time.Second, func(tb testing.TB) { testenv.WaitGone(tb, c, secret) }), "uid: "+string(secret.UID))
	})
}

func TestSettleNamesWhatTheServerRefuses(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Embedded: true, Controllers: testenv.GarbageCollection})
	garbage := &corev1.Secret{ObjectMeta: named("a")}
	garbage.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: "absent", UID: "absent"}}
	var refusal atomic.Pointer[apierrors.StatusError]
	refusal.Store(apierrors.NewBadRequest("keep it"))
	remove := testenv.Admit(t, srv, garbage, func(*corev1.Secret) error { return refusal.Load() },
		testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Delete}})
	require.NoError(t, srv.Client().Create(t.Context(), garbage))
	require.Regexp(t, "Secret default/a: .*keep it", fmt.Sprint(srv.Settle(t.Context())))
	refusal.Store(apierrors.NewNotFound(corev1.Resource("secrets"), "a"))
	require.Regexp(t, "Secret default/a: .*not found", fmt.Sprint(srv.Settle(t.Context())))
	remove()
	testenv.WaitGone(t, srv.Client(), garbage)
}

func testNoControllers(t *testing.T, srv *testenv.Server) {
	c, ctx := srv.Client(), t.Context()
	d := deployment(srv.Namespace(t), "a")
	d.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: "absent", UID: "absent"}}
	require.NoError(t, c.Create(ctx, d))
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.Namespace}}
	require.NoError(t, c.Delete(ctx, ns))
	require.NoError(t, srv.Settle(ctx))
	require.Equal(t, !srv.Real(), apierrors.IsNotFound(c.Get(ctx, client.ObjectKeyFromObject(ns), ns)), "the embedded server's goes at once")
	require.NoError(t, c.Update(ctx, d), "nobody has changed or deleted it")
	require.ErrorContains(t, srv.SetRollout(ctx, d, testenv.RolloutHeld), "Options.Controllers")
}
