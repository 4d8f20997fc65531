package builtin

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/apps/poddisruptionbudget"
	"k8s.io/utils/ptr"
)

// GracePeriod returns the seconds for which a deleted Pod stays, so that its node can stop it.
func GracePeriod(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || ended(pod) {
		return 0
	}
	if seconds := ptr.Deref(requested, *pod.Spec.TerminationGracePeriodSeconds); seconds >= 0 {
		return seconds
	}
	return 1
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Evict refuses an eviction that the budgets of the Pod's namespace forbid.
// Otherwise it returns the budget that pays for it, with its new status, or nil.
func Evict(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) (*policyv1.PodDisruptionBudget, error) {
	budgets = slices.DeleteFunc(slices.Clone(budgets), func(b policyv1.PodDisruptionBudget) bool {
		return !selects(b.Spec.Selector, pod.Labels)
	})
	if len(budgets) == 0 || ended(pod) || pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil {
		return nil, nil
	}
	if len(budgets) > 1 {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: 500, Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	budget := budgets[0].DeepCopy()
	status := &budget.Status
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	healthy := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	switch {
	case !ready && (healthy || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow):
		return nil, nil
	case status.ObservedGeneration < budget.Generation:
		return nil, overBudget(10, fmt.Sprintf("The disruption budget %s is still being processed by the server.", budget.Name))
	case status.DisruptionsAllowed <= 0:
		return nil, overBudget(0, fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy))
	}
	if status.DisruptionsAllowed--; status.DisruptionsAllowed == 0 {
		poddisruptionbudget.UpdateDisruptionAllowedCondition(budget)
	}
	put(&status.DisruptedPods, pod.Name, metav1.Now())
	return budget, nil
}

func overBudget(retryAfter int, cause string) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfter)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}
