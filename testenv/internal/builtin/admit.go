package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Prioritize gives a new Pod the priority of its class, or of the default one.
func Prioritize(spec *corev1.PodSpec, classes []schedulingv1.PriorityClass) error {
	class := schedulingv1.PriorityClass{PreemptionPolicy: new(corev1.PreemptLowerPriority)}
	for _, c := range classes {
		if c.Name == spec.PriorityClassName || spec.PriorityClassName == "" && c.GlobalDefault {
			class = c
		}
	}
	if or(&spec.PriorityClassName, class.Name); class.Name != spec.PriorityClassName {
		return fmt.Errorf("no PriorityClass with name %s was found", spec.PriorityClassName)
	}
	orNew(&spec.Priority, class.Value)
	or(&spec.PreemptionPolicy, class.PreemptionPolicy)
	if *spec.Priority != class.Value || differ(spec.PreemptionPolicy, class.PreemptionPolicy) {
		return errors.New("the priority and preemptionPolicy of a Pod must be those of its PriorityClass")
	}
	return nil
}

// Tolerate lets a Pod stay for five minutes on a node that has failed.
func Tolerate(spec *corev1.PodSpec) {
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
			})
		}
	}
}

// ClassifyClaim gives a new claim that names no class the default one.
func ClassifyClaim(claim *corev1.PersistentVolumeClaim, classes []storagev1.StorageClass) {
	if !metav1.HasAnnotation(claim.ObjectMeta, corev1.BetaStorageClassAnnotation) {
		or(&claim.Spec.StorageClassName, newestDefault(classes, "storageclass.kubernetes.io/is-default-class"))
	}
}

// ClassifyIngress gives a new Ingress that names no class the default one.
func ClassifyIngress(ingress *networkingv1.Ingress, classes []networkingv1.IngressClass) {
	if !metav1.HasAnnotation(ingress.ObjectMeta, "kubernetes.io/ingress.class") {
		or(&ingress.Spec.IngressClassName, newestDefault(classes, networkingv1.AnnotationIsDefaultIngressClass))
	}
}

// newestDefault names the newest class that has the annotation, if any has.
func newestDefault[T any, P interface {
	*T
	metav1.Object
}](classes []T, annotation string) *string {
	classes = slices.DeleteFunc(slices.Clone(classes), func(c T) bool { return P(&c).GetAnnotations()[annotation] != "true" })
	if len(classes) == 0 {
		return nil
	}
	newest := slices.MinFunc(classes, func(a, b T) int {
		return cmp.Or(P(&b).GetCreationTimestamp().Compare(P(&a).GetCreationTimestamp().Time), cmp.Compare(P(&a).GetName(), P(&b).GetName()))
	})
	return new(P(&newest).GetName())
}

// CheckExpansion refuses a claim whose class does not let it grow.
func CheckExpansion(claim *corev1.PersistentVolumeClaim, classes []storagev1.StorageClass) error {
	name := cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
	if slices.ContainsFunc(classes, func(c storagev1.StorageClass) bool { return c.Name == name && ptr.Deref(c.AllowVolumeExpansion, false) }) {
		return nil
	}
	return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
}
