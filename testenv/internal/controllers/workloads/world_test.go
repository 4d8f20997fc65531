package workloads

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func stored(name, uid, version string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(uid), ResourceVersion: version, Labels: map[string]string{"app": name, "tier": "db"}}
}

func planned(w *World) (subjects []string) {
	for plans := w.Next(); len(plans) > 0; plans = w.Next() {
		for _, p := range plans {
			subjects = append(subjects, p.Subject.String())
		}
	}
	return subjects
}

func TestALateEventChangesNothing(t *testing.T) {
	w := NewWorld(Options{})
	first, second := &corev1.Pod{ObjectMeta: stored("a", "first", "9")}, &corev1.Pod{ObjectMeta: stored("a", "second", "20")}
	w.Put(first)
	w.Put(&corev1.Pod{ObjectMeta: stored("a", "first", "8")})
	require.Same(t, first, w.Get(KeyOf(first)))
	w.Remove(first)
	w.Put(&corev1.Pod{ObjectMeta: stored("a", "first", "10")})
	require.Nil(t, w.Get(KeyOf(first)))
	w.Put(second)
	w.Remove(first)
	require.Same(t, second, w.Get(KeyOf(first)))
}

func TestAPodWakesOnlyItsOwnWorkloadAndBudget(t *testing.T) {
	w := NewWorld(Options{Workloads: true, Pods: true})
	var pod *corev1.Pod
	for i := range 100 {
		name := fmt.Sprint(i)
		pod = &corev1.Pod{ObjectMeta: stored(name, "pod"+name, "1")}
		selector := &metav1.LabelSelector{MatchLabels: pod.Labels}
		set := &appsv1.ReplicaSet{ObjectMeta: stored(name, "set"+name, "1"), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1)), Selector: selector}}
		setController(pod, set)
		w.Put(pod)
		w.Put(set)
		w.Put(&policyv1.PodDisruptionBudget{ObjectMeta: stored(name, "budget"+name, "1"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}})
	}
	require.Len(t, planned(w), 300)
	pod = pod.DeepCopy()
	pod.ResourceVersion = "2"
	w.Put(pod)
	require.Equal(t, []string{"Pod ns/99", "PodDisruptionBudget ns/99", "ReplicaSet ns/99"}, planned(w))
}

func TestNoAddressIsGivenTwice(t *testing.T) {
	w, addresses := NewWorld(Options{}), sets.New[string]()
	const pods = 20_000 // enough for the hashes to collide
	for i := range 2 * pods {
		addresses.Insert(w.address(Key{"Pod", "ns", fmt.Sprint(i % pods)}))
	}
	require.Equal(t, pods, addresses.Len())
}
