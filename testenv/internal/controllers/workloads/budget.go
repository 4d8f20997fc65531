package workloads

import (
	"maps"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// budget counts the disruptions that a budget allows. The server's eviction does the rest.
func (p *planner) budget(budget *policyv1.PodDisruptionBudget) {
	spec, status := budget.Spec, &budget.Status
	pods := p.selectPods(spec.Selector)
	// An eviction enters a Pod here, gives it a condition, and deletes it. Any other newer Pod is a replacement.
	maps.DeleteFunc(status.DisruptedPods, func(name string, _ metav1.Time) bool {
		pod := get[*corev1.Pod](p, budget.Namespace, name)
		return pod == nil || deleting(pod) || Revision(pod.ResourceVersion) > Revision(budget.ResourceVersion) && !hasCondition(pod, corev1.DisruptionTarget)
	})
	status.CurrentHealthy = count(pods, func(pod *corev1.Pod) bool {
		_, evicted := status.DisruptedPods[pod.Name]
		return ready(pod) && !evicted
	})
	switch {
	case spec.MaxUnavailable != nil:
		status.ExpectedPods = p.scaleOf(pods)
		status.DesiredHealthy = max(0, status.ExpectedPods-scaled(spec.MaxUnavailable, status.ExpectedPods, true))
	case spec.MinAvailable == nil:
		status.ExpectedPods, status.DesiredHealthy = 0, 0
	case spec.MinAvailable.Type == intstr.Int:
		status.ExpectedPods, status.DesiredHealthy = int32(len(pods)), spec.MinAvailable.IntVal
	default:
		status.ExpectedPods = p.scaleOf(pods)
		status.DesiredHealthy = scaled(spec.MinAvailable, status.ExpectedPods, true)
	}
	status.ObservedGeneration, status.DisruptionsAllowed = budget.Generation, 0
	allowed := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason, ObservedGeneration: budget.Generation,
	}
	if status.ExpectedPods > 0 && status.CurrentHealthy > status.DesiredHealthy {
		status.DisruptionsAllowed = status.CurrentHealthy - status.DesiredHealthy
		allowed.Status, allowed.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&status.Conditions, allowed)
}

// selectPods looks only at the Pods that have the selector's rarest label.
func (p *planner) selectPods(selector *metav1.LabelSelector) []*corev1.Pod {
	if selector == nil {
		return nil
	}
	rarest := query{"Pod", p.Subject.Namespace, byNothing, ""}
	for _, name := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		if q := (query{"Pod", p.Subject.Namespace, byLabel, name + "=" + selector.MatchLabels[name]}); len(p.world.answers[q]) <= len(p.world.answers[rarest]) {
			rarest = q
		}
	}
	return filter(find[*corev1.Pod](p, rarest.by, rarest.value), selects[*corev1.Pod](selector))
}

// scaleOf sums the replicas that the Pods' controllers ask for. A controller of
// another kind is taken to have all its Pods.
func (p *planner) scaleOf(pods []*corev1.Pod) (sum int32) {
	scales := map[types.UID]int32{}
	for _, pod := range pods {
		if set := controller[*appsv1.StatefulSet](p, pod); set != nil {
			scales[set.UID] = *set.Spec.Replicas
		} else if set := controller[*appsv1.ReplicaSet](p, pod); set == nil {
			scales[controllerOf(pod).UID]++
		} else if d := controller[*appsv1.Deployment](p, set); d != nil {
			scales[d.UID] = *d.Spec.Replicas
		} else {
			scales[set.UID] = *set.Spec.Replicas
		}
	}
	delete(scales, "")
	for _, n := range scales {
		sum += n
	}
	return sum
}

// scaled resolves a number or percentage. One that is absent or malformed counts as 0.
func scaled(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	return int32(min(n, math.MaxInt32))
}
