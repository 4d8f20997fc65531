package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (p *planner) replicaSet(set *appsv1.ReplicaSet) {
	p.limit("replicas", *set.Spec.Replicas)
	pods := filter(owned(p, selects[*corev1.Pod](set.Spec.Selector)), active)
	if p.mayAct() {
		p.keep(pods, *set.Spec.Replicas, func() *corev1.Pod { return p.newPod(&set.Spec.Template, nil) })
	}
	old := set.Status.Conditions
	set.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation, Replicas: int32(len(pods)), ReadyReplicas: count(pods, ready), AvailableReplicas: count(pods, ready),
		FullyLabeledReplicas: count(pods, selects[*corev1.Pod](&metav1.LabelSelector{MatchLabels: set.Spec.Template.Labels})),
	}
	if message, failing := p.failure(); failing {
		set.Status.Conditions = keepTimes(old, []appsv1.ReplicaSetCondition{
			{Type: replicaFailure, Status: corev1.ConditionTrue, Reason: failedCreate, Message: message, LastTransitionTime: metav1.Now()},
		})
	}
}
