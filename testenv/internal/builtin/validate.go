package builtin

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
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

// Validate applies the few rules that an operator most often breaks with a
// value that it computes, or by merging into what the server has defaulted. It
// accepts an object that leaves required fields out.
func Validate(obj runtime.Object) field.ErrorList {
	spec := field.NewPath("spec")
	switch o := obj.(type) {
	case *corev1.Secret:
		return validateKeys(field.NewPath("data"), o.Data)
	case *corev1.ConfigMap:
		return append(validateKeys(field.NewPath("data"), o.Data), validateKeys(field.NewPath("binaryData"), o.BinaryData)...)
	case *corev1.Service:
		unnamed := slices.IndexFunc(o.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == "" })
		if unnamed >= 0 && len(o.Spec.Ports) > 1 {
			return field.ErrorList{field.Required(spec.Child("ports").Index(unnamed).Child("name"), "")}
		}
	case *corev1.Pod:
		return validatePod(spec, &o.Spec)
	case *batchv1.Job:
		errs := validateWorkload(nil, o.Spec.Selector, &o.Spec.Template)
		if o.Spec.Selector == nil { // an update has dropped the generated one
			errs = append(errs, field.Required(spec.Child("selector"), ""), mismatch(&o.Spec.Template))
		}
		return errs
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

func validateWorkload(replicas *int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) field.ErrorList {
	path := field.NewPath("spec", "template")
	errs := append(metav1validation.ValidateLabels(template.Labels, path.Child("labels")), validatePod(path.Child("spec"), &template.Spec)...)
	if replicas != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(*replicas), field.NewPath("spec", "replicas"))...)
	}
	if s, err := metav1.LabelSelectorAsSelector(selector); selector != nil && err == nil && !s.Matches(labels.Set(template.Labels)) {
		errs = append(errs, mismatch(template))
	}
	return errs
}

func mismatch(template *corev1.PodTemplateSpec) *field.Error {
	return field.Invalid(field.NewPath("spec", "template", "metadata", "labels"), template.Labels, "`selector` does not match template `labels`")
}

func validatePod(path *field.Path, spec *corev1.PodSpec) (errs field.ErrorList) {
	for i, c := range spec.Containers {
		for name, probe := range map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "readinessProbe": c.ReadinessProbe, "startupProbe": c.StartupProbe} {
			if probe != nil {
				errs = append(errs, validateUnion(path.Child("containers").Index(i).Child(name), probe.ProbeHandler, "handler")...)
			}
		}
	}
	for i, v := range spec.Volumes {
		errs = append(errs, validateUnion(path.Child("volumes").Index(i), v.VolumeSource, "volume")...)
	}
	return errs
}

// validateUnion refuses each field that is set after the first.
func validateUnion[T corev1.ProbeHandler | corev1.VolumeSource](path *field.Path, union T, what string) (errs field.ErrorList) {
	for f, value := range reflect.ValueOf(union).Fields() {
		if !value.IsNil() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			errs = append(errs, field.Forbidden(path.Child(name), "may not specify more than 1 "+what+" type"))
		}
	}
	return errs[min(1, len(errs)):]
}
