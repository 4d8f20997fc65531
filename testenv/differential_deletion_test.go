package testenv_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const hold = "example.com/hold"

// family is the objects of one scenario on one server.
type family struct {
	t       *testing.T
	server  *testenv.Server
	ns      string
	objects []client.Object
	// states holds the embedded server's state at each check. The cluster must reach each in turn.
	states *[][]string
	// cluster is false for the embedded server, which plays first.
	cluster bool
}

func (f *family) add(obj client.Object, name string, owners ...metav1.OwnerReference) client.Object {
	if namespaced, _ := f.server.Client().IsObjectNamespaced(obj); namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(f.ns)
	}
	obj.SetName(name)
	obj.SetOwnerReferences(owners)
	require.NoError(f.t, f.server.Client().Create(f.t.Context(), obj))
	f.objects = append(f.objects, obj)
	return obj
}

func (f *family) ref(owner client.Object, block bool) metav1.OwnerReference {
	gvk, err := f.server.Client().GroupVersionKindFor(owner)
	require.NoError(f.t, err)
	return metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: &block}
}

func (f *family) delete(obj client.Object, opts ...client.DeleteOption) {
	f.check() // the cluster's collector must have seen the dependents
	require.NoError(f.t, f.server.Client().Delete(f.t.Context(), obj, opts...))
	f.check()
}

func (f *family) release(obj client.Object) {
	err := f.server.Client().Patch(f.t.Context(), obj, client.RawPatch(types.StrategicMergePatchType,
		[]byte(`{"metadata":{"$deleteFromPrimitiveList/finalizers":["`+hold+`"]}}`)))
	require.NoError(f.t, client.IgnoreNotFound(err))
	f.check()
}

func (f *family) state() (lines []string) {
	for _, obj := range f.objects {
		live := obj.DeepCopyObject().(client.Object)
		if err := f.server.Client().Get(f.t.Context(), client.ObjectKeyFromObject(obj), live); err != nil {
			lines = append(lines, string(apierrors.ReasonForError(err)))
			continue
		}
		var owners []string
		for _, ref := range live.GetOwnerReferences() {
			owners = append(owners, strings.Replace(ref.Name, f.ns, "ns", 1))
		}
		lines = append(lines, fmt.Sprint(strings.Replace(live.GetName(), f.ns, "ns", 1), " deleting=", live.GetDeletionTimestamp() != nil,
			" finalizers=", slices.Sorted(slices.Values(live.GetFinalizers())), " owners=", owners))
	}
	return lines
}

func (f *family) check() {
	f.t.Helper()
	if !f.cluster {
		require.NoError(f.t, f.server.Settle(f.t.Context()))
		*f.states = append(*f.states, f.state())
		return
	}
	want := (*f.states)[0]
	*f.states = (*f.states)[1:]
	for range 2 { // the second time, to see that it goes no further
		// The collector has caught up with the ConfigMaps when it has taken a new one.
		garbage := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "garbage-",
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: "absent"}}}}
		require.NoError(f.t, f.server.Client().Create(f.t.Context(), garbage))
		testenv.WaitGone(f.t, f.server.Client(), garbage)
		require.EventuallyWithT(f.t, func(t *assert.CollectT) { require.Equal(t, want, f.state(), "expected is the embedded server's") }, time.Minute, 20*time.Millisecond)
	}
}

func held() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{hold}}}
}

func (p pair) testDeletion(t *testing.T) {
	run := func(name string, scenario func(*family)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var states [][]string
			for _, server := range []*testenv.Server{p.embedded, p.cluster} {
				scenario(&family{t: t, server: server, ns: server.Namespace(t), states: &states, cluster: server == p.cluster})
			}
		})
	}
	for _, policy := range []client.PropagationPolicy{"", "Background", "Foreground", "Orphan"} {
		var opts []client.DeleteOption
		if policy != "" {
			opts = append(opts, policy)
		}
		run("a custom resource with policy "+string(policy), func(f *family) {
			owner, other := f.add(&testfixture.Widget{}, "owner"), f.add(&corev1.ConfigMap{}, "other")
			child := f.add(&corev1.ConfigMap{}, "child", f.ref(owner, true))
			blocking := f.add(held(), "blocking", f.ref(child, true))
			f.add(held(), "not-blocking", f.ref(owner, false))
			f.add(&corev1.ConfigMap{}, "shared", f.ref(owner, true), f.ref(other, true))
			f.delete(owner, opts...)
			f.release(blocking)
			f.delete(other, opts...)
		})
		run("a Job with policy "+string(policy), func(f *family) {
			job := &batchv1.Job{Spec: batchv1.JobSpec{Template: podTemplate()}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			f.add(&corev1.ConfigMap{}, "child", f.ref(f.add(job, "job"), true))
			f.delete(job, opts...)
		})
		run("an owner with a finalizer and policy "+string(policy), func(f *family) {
			owner := f.add(held(), "owner")
			f.add(&corev1.ConfigMap{}, "child", f.ref(owner, true))
			f.delete(owner, opts...)
			f.release(owner)
		})
	}
	run("owners in a cycle", func(f *family) {
		a := f.add(&corev1.ConfigMap{}, "a")
		a.SetOwnerReferences([]metav1.OwnerReference{f.ref(f.add(&corev1.ConfigMap{}, "b", f.ref(a, true)), true)})
		require.NoError(f.t, f.server.Client().Update(f.t.Context(), a))
		f.delete(a, client.PropagationPolicy("Foreground"))
	})
	run("references that lead nowhere", func(f *family) {
		owner := f.add(&corev1.ConfigMap{}, "owner")
		replaced, unknown := f.ref(owner, true), f.ref(owner, true)
		replaced.UID, unknown.UID, unknown.Kind = "replaced", "unknown", "Unknown"
		f.add(&corev1.ConfigMap{}, "replaced", replaced)
		f.add(&corev1.ConfigMap{}, "unknown", unknown)
		f.add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.server.Namespace(f.t)}}, "elsewhere", f.ref(owner, true))
		f.add(&rbacv1.ClusterRole{}, f.ns, f.ref(owner, true))
		f.delete(owner)
	})
	run("a cluster-scoped owner", func(f *family) {
		owner := f.add(&rbacv1.ClusterRole{}, f.ns)
		f.add(&corev1.ConfigMap{}, "child", f.ref(owner, true))
		f.delete(owner)
	})
	run("a namespace", func(f *family) {
		c, ctx := f.server.Client(), f.t.Context()
		ns := f.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{hold}}}, f.ns+"-a")
		in := metav1.ObjectMeta{Namespace: ns.GetName()}
		f.add(&testfixture.Widget{ObjectMeta: in}, "widget")
		in.Finalizers = []string{hold}
		content := f.add(&corev1.ConfigMap{ObjectMeta: in}, "content")
		f.delete(ns)
		in.Name = "late"
		require.True(f.t, apierrors.HasStatusCause(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: in}), corev1.NamespaceTerminatingCause))
		f.release(content)
		f.release(ns)
		require.True(f.t, apierrors.IsForbidden(c.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}})))
	})
	run("a namespace that is forced away", func(f *family) {
		c, ctx, ns := f.server.Client(), f.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.ns}}
		content := f.add(held(), "content")
		f.objects = append(f.objects, ns)
		f.delete(ns)
		require.EventuallyWithT(f.t, func(t *assert.CollectT) {
			require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(ns), ns))
			ns.Spec.Finalizers = nil
			require.NoError(t, c.SubResource("finalize").Update(ctx, ns))
		}, time.Minute, 20*time.Millisecond)
		f.check()
		require.ErrorContains(f.t, c.Patch(ctx, content, client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"b"}}`))), `namespaces "`+f.ns+`" not found`)
	})
}
