package builtin

import (
	"reflect"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PrepareCreate sets what the server decides about a new object.
func (k Kind) PrepareCreate(obj runtime.Object) {
	if _, node := obj.(*corev1.Node); k.HasStatus() && !node {
		fieldOf(obj, "Status").SetZero()
	}
	if k.Has(Generation) {
		obj.(metav1.Object).SetGeneration(1)
	}
	Default(obj) // for the status, and for a name that was generated
	switch o := obj.(type) {
	case *corev1.Pod:
		o.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(&o.Spec)}
	case *schedulingv1.PriorityClass:
		o.Generation = 1 // for good
	case *appsv1.DaemonSet:
		o.Annotations[appsv1.DeprecatedTemplateGeneration] = strconv.Itoa(max(1, templateGeneration(o)))
	case *batchv1.Job:
		if !*o.Spec.ManualSelector {
			generateSelector(o)
		}
	}
}

func jobLabels(job *batchv1.Job) map[string]string {
	return map[string]string{"job-name": job.Name, batchv1.JobNameLabel: job.Name, "controller-uid": string(job.UID), batchv1.ControllerUidLabel: string(job.UID)}
}

func generateSelector(job *batchv1.Job) {
	for key, value := range jobLabels(job) {
		put(&job.Spec.Template.Labels, key, value)
	}
	orNew(&job.Spec.Selector, metav1.LabelSelector{})
	put(&job.Spec.Selector.MatchLabels, batchv1.ControllerUidLabel, string(job.UID))
}

// PrepareUpdate keeps what an update of the main resource cannot change, and
// counts the generation.
func (k Kind) PrepareUpdate(obj, old runtime.Object) {
	if k.HasStatus() {
		fieldOf(obj, "Status").Set(fieldOf(old, "Status"))
	}
	changed := false
	switch o := obj.(type) {
	case *corev1.Namespace:
		o.Spec = old.(*corev1.Namespace).Spec
	case *appsv1.Deployment:
		changed = differ(o.Annotations, old.(*appsv1.Deployment).Annotations)
	case *discoveryv1.EndpointSlice:
		changed = differ(o.Labels, old.(*discoveryv1.EndpointSlice).Labels)
	case *appsv1.DaemonSet:
		before := old.(*appsv1.DaemonSet)
		n := templateGeneration(before)
		if differ(o.Spec.Template, before.Spec.Template) {
			n++
		}
		o.Annotations[appsv1.DeprecatedTemplateGeneration] = strconv.Itoa(n)
	}
	if k.Has(Generation) && (changed || specChanged(obj, old)) {
		obj.(metav1.Object).SetGeneration(old.(metav1.Object).GetGeneration() + 1)
	}
}

func templateGeneration(ds *appsv1.DaemonSet) int {
	n, _ := strconv.Atoi(ds.Annotations[appsv1.DeprecatedTemplateGeneration]) // anything else counts as 0
	return n
}

// PrepareStatusUpdate keeps what an update of the status cannot change.
func PrepareStatusUpdate(obj, old runtime.Object) {
	fieldOf(obj, "Spec").Set(fieldOf(old, "Spec"))
	if pod, ok := obj.(*corev1.Pod); ok {
		or(&pod.Status.QOSClass, old.(*corev1.Pod).Status.QOSClass)
	}
}

// specChanged looks at every field but the metadata, since some kinds have no spec.
func specChanged(obj, old runtime.Object) bool {
	return slices.ContainsFunc(slices.Collect(reflect.TypeOf(obj).Elem().Fields()), func(f reflect.StructField) bool {
		return !f.Anonymous && differ(fieldOf(obj, f.Name).Interface(), fieldOf(old, f.Name).Interface())
	})
}

func differ[T any](a, b T) bool { return !equality.Semantic.DeepEqual(a, b) }
