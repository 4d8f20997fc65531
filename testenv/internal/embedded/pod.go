package embedded

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/util/retry"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// bindingStore is the subresource through which a scheduler puts a Pod on a node.
type bindingStore struct{ stores stores }

func (bindingStore) New() runtime.Object { return &corev1.Binding{} }

// Destroy does nothing: the storage belongs to the main resource.
func (bindingStore) Destroy() {}

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps a Binding's UID, which is a precondition.
func (bindingStore) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (s bindingStore) Create(ctx context.Context, name string, obj runtime.Object, validate rest.ValidateObjectFunc, opts *metav1.CreateOptions) (runtime.Object, error) {
	binding := obj.(*corev1.Binding)
	if binding.Name != name || binding.Target.Name == "" {
		return nil, apierrors.NewBadRequest("a Binding needs the name of its Pod, and a target")
	}
	if err := validate(ctx, obj); err != nil {
		return nil, err
	}
	var preconditions metav1.Preconditions
	if binding.UID != "" {
		preconditions.UID = &binding.UID
	}
	if binding.ResourceVersion != "" {
		preconditions.ResourceVersion = &binding.ResourceVersion
	}
	_, err := edit(ctx, s.stores["pods"], name, &metav1.DeleteOptions{Preconditions: &preconditions, DryRun: opts.DryRun}, func(pod *corev1.Pod) error {
		var refusal error
		switch {
		case pod.DeletionTimestamp != nil:
			refusal = fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", name)
		case pod.Spec.NodeName != "":
			refusal = fmt.Errorf("pod %s is already assigned to node %q", name, pod.Spec.NodeName)
		case len(pod.Spec.SchedulingGates) > 0:
			refusal = fmt.Errorf("pod %s has non-empty .spec.schedulingGates", name)
		}
		if refusal != nil {
			return apierrors.NewConflict(corev1.Resource("pods/binding"), name, refusal)
		}
		pod.Spec.NodeName = binding.Target.Name
		for key, value := range binding.Annotations {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		setCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled})
		return nil
	})
	return &metav1.Status{Status: metav1.StatusSuccess}, err
}

// evictionStore is the subresource that deletes a Pod if its disruption budget allows that.
type evictionStore struct{ stores stores }

func (evictionStore) New() runtime.Object { return &policyv1.Eviction{} }

// Destroy does nothing: the storage belongs to the main resource.
func (evictionStore) Destroy() {}

func (evictionStore) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return policyv1.SchemeGroupVersion.WithKind("Eviction")
}

func (s evictionStore) Create(ctx context.Context, name string, obj runtime.Object, validate rest.ValidateObjectFunc, opts *metav1.CreateOptions) (runtime.Object, error) {
	eviction := obj.(*policyv1.Eviction)
	if eviction.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	if err := validate(ctx, obj); err != nil {
		return nil, err
	}
	deletion := cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	deletion.DryRun = append(deletion.DryRun, opts.DryRun...)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return s.charge(ctx, name, deletion.DryRun) })
	if err != nil {
		return nil, err
	}
	pod, err := edit(ctx, s.stores["pods"], name, deletion, func(pod *corev1.Pod) error {
		setCondition(pod, corev1.PodCondition{Type: corev1.DisruptionTarget, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting"})
		return nil
	})
	if err != nil {
		return nil, err
	}
	deletion.Preconditions = &metav1.Preconditions{UID: &pod.UID}
	_, _, err = s.stores["pods"].Delete(ctx, name, rest.ValidateAllObjectFunc, deletion)
	return &metav1.Status{Status: metav1.StatusSuccess}, err
}

// charge takes the eviction of a Pod from its budget.
func (s evictionStore) charge(ctx context.Context, name string, dryRun []string) error {
	pod, err := s.stores["pods"].Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return err
	}
	budgets, err := list[*policyv1.PodDisruptionBudgetList](ctx, s.stores["poddisruptionbudgets"])
	if err != nil {
		return err
	}
	charged, err := builtin.Evict(pod.(*corev1.Pod), budgets.Items)
	if charged == nil {
		return err
	}
	unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &charged.ResourceVersion}, DryRun: dryRun}
	_, err = edit(ctx, s.stores["poddisruptionbudgets"], charged.Name, unchanged, func(budget *policyv1.PodDisruptionBudget) error {
		budget.Status = charged.Status
		return nil
	})
	return err
}

// setCondition makes a condition true.
func setCondition(pod *corev1.Pod, c corev1.PodCondition) {
	c.Status, c.LastTransitionTime = corev1.ConditionTrue, metav1.Now()
	i := slices.IndexFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, c)
	} else if pod.Status.Conditions[i].Status != c.Status {
		pod.Status.Conditions[i] = c
	}
}
