package embedded

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// classAdmission stands in for the plugins that complete a Pod, a claim or an
// Ingress, mostly from its class.
type classAdmission struct {
	stores stores
	opts   Options
}

func (classAdmission) Handles(op admission.Operation) bool {
	return op == admission.Create || op == admission.Update
}

func (c classAdmission) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetSubresource() != "" {
		return nil
	}
	if pod, ok := a.GetObject().(*corev1.Pod); ok {
		builtin.Tolerate(&pod.Spec)
		if old, ok := a.GetOldObject().(*corev1.Pod); ok {
			pod.Spec.Priority = cmp.Or(pod.Spec.Priority, old.Spec.Priority)
			pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		}
	}
	if a.GetOperation() != admission.Create {
		return nil
	}
	switch o := a.GetObject().(type) {
	case *corev1.Pod:
		classes, err := list[*schedulingv1.PriorityClassList](ctx, c.stores["priorityclasses"])
		if err != nil {
			return err
		}
		return forbid(a, builtin.Prioritize(&o.Spec, classes.Items))
	case *corev1.PersistentVolumeClaim:
		classes, err := list[*storagev1.StorageClassList](ctx, c.stores["storageclasses"])
		if err != nil {
			return err
		}
		builtin.ClassifyClaim(o, classes.Items)
		if c.opts.ClaimController {
			controllerutil.AddFinalizer(o, "kubernetes.io/pvc-protection")
		}
	case *networkingv1.Ingress:
		classes, err := list[*networkingv1.IngressClassList](ctx, c.stores["ingressclasses"])
		if err != nil {
			return err
		}
		builtin.ClassifyIngress(o, classes.Items)
	}
	return nil
}

func (c classAdmission) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	old, ok := a.GetOldObject().(*corev1.PersistentVolumeClaim)
	if !ok || a.GetObject().(*corev1.PersistentVolumeClaim).Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	classes, err := list[*storagev1.StorageClassList](ctx, c.stores["storageclasses"])
	if err != nil {
		return err
	}
	return forbid(a, builtin.CheckExpansion(old, classes.Items))
}

func forbid(a admission.Attributes, reason error) error {
	if reason == nil {
		return nil
	}
	return admission.NewForbidden(a, reason)
}
