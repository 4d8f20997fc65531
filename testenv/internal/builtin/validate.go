package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// ValidateName applies the kind's rule for names. The registry has checked that
// a name is a path segment.
func ValidateName(obj runtime.Object) field.ErrorList {
	name := obj.(metav1.Object).GetName()
	var problems []string
	switch obj.(type) {
	case *rbacv1.Role, *rbacv1.RoleBinding, *rbacv1.ClusterRole, *rbacv1.ClusterRoleBinding, *corev1.Event, *policyv1.PodDisruptionBudget:
	case *corev1.Namespace, *appsv1.StatefulSet:
		problems = validation.IsDNS1123Label(name)
	case *corev1.Service:
		problems = validation.IsDNS1035Label(name)
	default:
		problems = validation.IsDNS1123Subdomain(name)
	}
	if _, ok := obj.(*batchv1.CronJob); ok && len(name) > 52 {
		problems = append(problems, "must be no more than 52 characters")
	}
	if job, ok := obj.(*batchv1.Job); ok && *job.Spec.CompletionMode == batchv1.IndexedCompletion {
		problems = append(problems, validation.IsDNS1123Label(fmt.Sprint(name, "-", max(0, ptr.Deref(job.Spec.Completions, 0)-1)))...) // a Pod's hostname
	}
	if name == "" {
		return nil // the registry says that a name is required
	}
	// Some labels hold the name. The registry checks labels only if all else is valid.
	return append(invalid(field.NewPath("metadata", "name"), name, problems),
		metav1validation.ValidateLabels(obj.(metav1.Object).GetLabels(), field.NewPath("metadata", "labels"))...)
}

// ValidateFinalizers refuses a name without a domain, if the kind does.
func (k Kind) ValidateFinalizers(obj runtime.Object) (errs field.ErrorList) {
	for i, name := range obj.(metav1.Object).GetFinalizers() {
		standard := name == string(corev1.FinalizerKubernetes) || name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
		if !standard && !strings.Contains(name, "/") && !k.Has(AnyFinalizer) {
			errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers").Index(i), name, "name is neither a standard finalizer name nor is it fully qualified"))
		}
	}
	return errs
}

// Validate applies the rules that an operator most often breaks with a value
// that it computes, or by merging into what the server has defaulted.
func Validate(obj runtime.Object) field.ErrorList {
	spec := field.NewPath("spec")
	switch o := obj.(type) {
	case *corev1.Secret:
		return validateKeys(field.NewPath("data"), o.Data)
	case *corev1.ConfigMap:
		return append(validateKeys(field.NewPath("data"), o.Data), validateKeys(field.NewPath("binaryData"), o.BinaryData)...)
	case *corev1.Service:
		return validateService(&o.Spec)
	case *policyv1.PodDisruptionBudget:
		if o.Spec.MinAvailable != nil && o.Spec.MaxUnavailable != nil {
			return field.ErrorList{field.Invalid(spec, o.Spec, "minAvailable and maxUnavailable cannot be both set")}
		}
	case *corev1.Pod:
		return validatePod(spec, &o.Spec)
	case *batchv1.Job:
		return validateJob(o)
	case *batchv1.CronJob:
		return validatePod(spec.Child("jobTemplate", "spec", "template", "spec"), &o.Spec.JobTemplate.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		return validateWorkload(o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template)
	case *appsv1.StatefulSet:
		return validateWorkload(o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template)
	case *appsv1.DaemonSet:
		return validateWorkload(nil, o.Spec.Selector, &o.Spec.Template)
	case *appsv1.Deployment:
		errs := validateWorkload(o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template)
		if o.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && o.Spec.Strategy.RollingUpdate != nil {
			errs = append(errs, field.Forbidden(spec.Child("strategy", "rollingUpdate"), "may not be specified when strategy `type` is 'Recreate'"))
		}
		return errs
	}
	return nil
}

func invalid(path *field.Path, value string, problems []string) (errs field.ErrorList) {
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

func validateKeys[V string | []byte](path *field.Path, data map[string]V) (errs field.ErrorList) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		errs = append(errs, invalid(path.Key(key), key, validation.IsConfigMapKey(key))...)
	}
	return errs
}
