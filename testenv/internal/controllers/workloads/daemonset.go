package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// daemonSet keeps one Pod, since there is one node.
func (p *planner) daemonSet(set *appsv1.DaemonSet) {
	pods := owned(p, selects[*corev1.Pod](set.Spec.Selector))
	h := p.history(set.Spec.Selector, &set.Spec.Template, appsv1.DefaultDaemonSetUniqueLabelKey)
	updated := func(pod *corev1.Pod) bool { return revisionOf(pod) == h.hash }
	rolls := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	for _, pod := range pods {
		if p.mayAct() && !deleting(pod) && (finished(pod) || rolls && !updated(pod)) {
			p.write(Delete, pod)
		}
	}
	pods = filter(pods, active)
	if p.mayAct() {
		p.keep(pods, 1, func() *corev1.Pod {
			return p.newPod(&set.Spec.Template, labels.Set{
				appsv1.DefaultDaemonSetUniqueLabelKey: h.hash, "pod-template-generation": set.Annotations[appsv1.DeprecatedTemplateGeneration],
			})
		})
		truncate(p, h.unused(pods), set.Spec.RevisionHistoryLimit)
	}
	old, available := set.Status.Conditions, count(pods, ready)
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, DesiredNumberScheduled: 1, CurrentNumberScheduled: int32(len(pods)), UpdatedNumberScheduled: count(pods, updated),
		NumberReady: available, NumberAvailable: available, NumberUnavailable: max(0, 1-available),
	}
	if message, failing := p.failure(); failing {
		set.Status.Conditions = keepTimes(old, []appsv1.DaemonSetCondition{
			{Type: replicaFailure, Status: corev1.ConditionTrue, Reason: failedCreate, Message: message, LastTransitionTime: metav1.Now()},
		})
	}
}
