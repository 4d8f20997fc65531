package builtin

import (
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// validateWorkload is for the kinds whose Pods keep running.
func validateWorkload(replicas *int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) field.ErrorList {
	errs := validateTemplate(selector, template)
	if replicas != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(*replicas), field.NewPath("spec", "replicas"))...)
	}
	if policy := template.Spec.RestartPolicy; policy != corev1.RestartPolicyAlways {
		errs = append(errs, field.NotSupported(field.NewPath("spec", "template", "spec", "restartPolicy"), policy, []corev1.RestartPolicy{corev1.RestartPolicyAlways}))
	}
	return errs
}

func validateTemplate(selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) field.ErrorList {
	path := field.NewPath("spec", "template")
	errs := append(metav1validation.ValidateLabels(template.Labels, path.Child("labels")), validatePod(path.Child("spec"), &template.Spec)...)
	if selector == nil {
		errs = append(errs, field.Required(field.NewPath("spec", "selector"), ""))
	}
	if !selects(selector, template.Labels) {
		errs = append(errs, field.Invalid(path.Child("metadata", "labels"), template.Labels, "`selector` does not match template `labels`"))
	}
	return errs
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	s, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && s.Matches(set)
}

func validateJob(job *batchv1.Job) field.ErrorList {
	errs := validateTemplate(job.Spec.Selector, &job.Spec.Template)
	if job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		errs = append(errs, field.Required(field.NewPath("spec", "template", "spec", "restartPolicy"), `valid values: "OnFailure", "Never"`))
	}
	if !*job.Spec.ManualSelector && job.Spec.Selector != nil && job.UID != "" && !selects(job.Spec.Selector, jobLabels(job)) {
		errs = append(errs, field.Invalid(field.NewPath("spec", "selector"), job.Spec.Selector, "`selector` not auto-generated"))
	}
	return errs
}

func validatePod(path *field.Path, spec *corev1.PodSpec) (errs field.ErrorList) {
	if len(spec.Containers) == 0 {
		errs = append(errs, field.Required(path.Child("containers"), ""))
	}
	volumes, containers := sets.New[string](), sets.New[string]()
	for i, v := range spec.Volumes {
		at := path.Child("volumes").Index(i)
		errs = slices.Concat(errs, validateUnion(at, v.VolumeSource, "volume"), validateItemName(at, v.Name, volumes))
	}
	check := func(list string, all []corev1.Container) {
		for i, c := range all {
			at := path.Child(list).Index(i)
			errs = slices.Concat(errs, validateItemName(at, c.Name, containers), validateContainer(at, &c))
		}
	}
	check("containers", spec.Containers)
	check("initContainers", spec.InitContainers)
	return errs
}

// validateItemName requires a DNS label that is not among the names seen, and adds it to them.
func validateItemName(item *field.Path, name string, seen sets.Set[string]) field.ErrorList {
	switch path := item.Child("name"); {
	case name == "":
		return field.ErrorList{field.Required(path, "")}
	case seen.Has(name):
		return field.ErrorList{field.Duplicate(path, name)}
	default:
		seen.Insert(name)
		return invalid(path, name, validation.IsDNS1123Label(name))
	}
}

func validateContainer(path *field.Path, c *corev1.Container) (errs field.ErrorList) {
	if c.Image == "" {
		errs = append(errs, field.Required(path.Child("image"), ""))
	}
	for name, probe := range map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "readinessProbe": c.ReadinessProbe, "startupProbe": c.StartupProbe} {
		if probe != nil {
			errs = append(errs, validateUnion(path.Child(name), probe.ProbeHandler, "handler")...)
		}
	}
	ports := sets.New[string]()
	for i, port := range c.Ports {
		if at := path.Child("ports").Index(i); port.Name != "" {
			errs = slices.Concat(errs, validateItemName(at, port.Name, ports), invalid(at.Child("name"), port.Name, validation.IsValidPortName(port.Name)))
		}
	}
	for name, request := range c.Resources.Requests {
		if limit, ok := c.Resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(path.Child("resources", "requests"), request.String(), "must be less than or equal to "+string(name)+" limit of "+limit.String()))
		}
	}
	return errs
}

// validateUnion requires one field, and refuses each that is set after it.
func validateUnion[T corev1.ProbeHandler | corev1.VolumeSource](path *field.Path, union T, what string) (errs field.ErrorList) {
	for f, value := range reflect.ValueOf(union).Fields() {
		if !value.IsNil() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			errs = append(errs, field.Forbidden(path.Child(name), "may not specify more than 1 "+what+" type"))
		}
	}
	if len(errs) == 0 {
		return field.ErrorList{field.Required(path, "must specify a "+what+" type")}
	}
	return errs[1:]
}
