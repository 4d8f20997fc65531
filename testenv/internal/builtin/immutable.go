package builtin

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const (
	immutable = "field is immutable"
	setOnce   = "may not change once set"
	sealed    = "field is immutable when `immutable` is set"
)

// changes collects the refusals of one update. Clients tell an immutable field
// by the type, path and words of a cause, so these are the server's.
type changes struct{ errs field.ErrorList }

func (c *changes) invalid(path string, value, old any, detail string) {
	if differ(value, old) {
		c.errs = append(c.errs, field.Invalid(field.NewPath(path), value, detail))
	}
}

func (c *changes) forbidden(path string, value, old any, detail string) {
	if differ(value, old) {
		c.errs = append(c.errs, field.Forbidden(field.NewPath(path), detail))
	}
}

// ValidateUpdate refuses changes to immutable fields.
func ValidateUpdate(obj, before runtime.Object) field.ErrorList {
	var c changes
	switch o := obj.(type) {
	case *corev1.Secret:
		old := before.(*corev1.Secret)
		c.invalid("type", o.Type, old.Type, immutable)
		if ptr.Deref(old.Immutable, false) {
			c.forbidden("immutable", o.Immutable, old.Immutable, sealed)
			c.forbidden("data", o.Data, old.Data, sealed)
		}
	case *corev1.ConfigMap:
		if old := before.(*corev1.ConfigMap); ptr.Deref(old.Immutable, false) {
			c.forbidden("immutable", o.Immutable, old.Immutable, sealed)
			c.forbidden("data", o.Data, old.Data, sealed)
			c.forbidden("binaryData", o.BinaryData, old.BinaryData, sealed)
		}
	case *corev1.Service:
		c.service(o.Spec, before.(*corev1.Service).Spec)
	case *corev1.Pod:
		c.pod(*o.Spec.DeepCopy(), before.(*corev1.Pod).Spec)
	case *corev1.PersistentVolumeClaim:
		c.claim(o.Spec, before.(*corev1.PersistentVolumeClaim))
	case *corev1.PersistentVolume:
		old := before.(*corev1.PersistentVolume).Spec
		c.forbidden("spec.persistentvolumesource", o.Spec.PersistentVolumeSource, old.PersistentVolumeSource, "spec.persistentvolumesource is immutable after creation")
		c.invalid("volumeMode", o.Spec.VolumeMode, old.VolumeMode, immutable)
		if old.NodeAffinity != nil {
			c.invalid("nodeAffinity", o.Spec.NodeAffinity, old.NodeAffinity, immutable)
		}
	case *corev1.Node:
		old := before.(*corev1.Node).Spec
		if old.PodCIDR != "" {
			c.forbidden("spec.podCIDRs", o.Spec.PodCIDRs, old.PodCIDRs, `node updates may not change podCIDR except from "" to valid`)
		}
		if old.ProviderID != "" {
			c.forbidden("spec.providerID", o.Spec.ProviderID, old.ProviderID, `node updates may not change providerID except from "" to valid`)
		}
	case *appsv1.Deployment:
		c.invalid("spec.selector", o.Spec.Selector, before.(*appsv1.Deployment).Spec.Selector, immutable)
	case *appsv1.ReplicaSet:
		c.invalid("spec.selector", o.Spec.Selector, before.(*appsv1.ReplicaSet).Spec.Selector, immutable)
	case *appsv1.DaemonSet:
		c.invalid("spec.selector", o.Spec.Selector, before.(*appsv1.DaemonSet).Spec.Selector, immutable)
	case *appsv1.StatefulSet:
		fixed := func(s appsv1.StatefulSetSpec) appsv1.StatefulSetSpec {
			return appsv1.StatefulSetSpec{Selector: s.Selector, ServiceName: s.ServiceName, PodManagementPolicy: s.PodManagementPolicy, VolumeClaimTemplates: s.VolumeClaimTemplates}
		}
		c.forbidden("spec", fixed(o.Spec), fixed(before.(*appsv1.StatefulSet).Spec), "updates to statefulset spec for fields other than 'replicas', "+
			"'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
	case *appsv1.ControllerRevision:
		c.invalid("data", o.Data, before.(*appsv1.ControllerRevision).Data, immutable)
	case *networkingv1.IngressClass:
		c.invalid("spec.controller", o.Spec.Controller, before.(*networkingv1.IngressClass).Spec.Controller, immutable)
	case *corev1.ResourceQuota:
		c.invalid("spec.scopes", o.Spec.Scopes, before.(*corev1.ResourceQuota).Spec.Scopes, immutable)
	case *schedulingv1.PriorityClass:
		old := before.(*schedulingv1.PriorityClass)
		c.forbidden("value", o.Value, old.Value, "may not be changed in an update.")
		c.invalid("preemptionPolicy", o.PreemptionPolicy, old.PreemptionPolicy, immutable)
	case *batchv1.Job:
		c.job(*o.Spec.DeepCopy(), before.(*batchv1.Job))
	case *rbacv1.RoleBinding:
		c.invalid("roleRef", o.RoleRef, before.(*rbacv1.RoleBinding).RoleRef, "cannot change roleRef")
	case *rbacv1.ClusterRoleBinding:
		c.invalid("roleRef", o.RoleRef, before.(*rbacv1.ClusterRoleBinding).RoleRef, "cannot change roleRef")
	case *discoveryv1.EndpointSlice:
		c.invalid("addressType", o.AddressType, before.(*discoveryv1.EndpointSlice).AddressType, immutable)
	case *storagev1.StorageClass:
		old := before.(*storagev1.StorageClass)
		c.forbidden("parameters", o.Parameters, old.Parameters, "updates to parameters are forbidden.")
		c.forbidden("provisioner", o.Provisioner, old.Provisioner, "updates to provisioner are forbidden.")
		c.forbidden("reclaimPolicy", o.ReclaimPolicy, old.ReclaimPolicy, "updates to reclaimPolicy are forbidden.")
		c.invalid("volumeBindingMode", o.VolumeBindingMode, old.VolumeBindingMode, immutable)
	case *eventsv1.Event:
		old := before.(*eventsv1.Event)
		c.invalid("involvedObject", o.Regarding, old.Regarding, immutable)
		c.invalid("reason", o.Reason, old.Reason, immutable)
		c.invalid("message", o.Note, old.Note, immutable)
		c.invalid("type", o.Type, old.Type, immutable)
		c.invalid("action", o.Action, old.Action, immutable)
	}
	return c.errs
}

func (c *changes) service(s, old corev1.ServiceSpec) {
	if len(s.ClusterIPs) > 0 && len(old.ClusterIPs) > 0 {
		c.invalid("spec.clusterIPs[0]", s.ClusterIPs[:1], old.ClusterIPs[:1], setOnce)
	}
	if s.Type == corev1.ServiceTypeLoadBalancer && old.Type == s.Type {
		c.invalid("spec.loadBalancerClass", s.LoadBalancerClass, old.LoadBalancerClass, setOnce)
	}
	if hasHealthCheck(&s) && hasHealthCheck(&old) {
		c.forbidden("spec.healthCheckNodePort", s.HealthCheckNodePort, old.HealthCheckNodePort, immutable)
	}
}

// pod, claim and job undo the changes that are allowed, and refuse what is left.

func (c *changes) pod(s, old corev1.PodSpec) {
	if c.forbidden("spec.containers", len(s.Containers), len(old.Containers), "pod updates may not add or remove containers"); len(c.errs) > 0 {
		return
	}
	for i := range s.Containers {
		s.Containers[i].Image = old.Containers[i].Image
	}
	for i := range min(len(s.InitContainers), len(old.InitContainers)) {
		s.InitContainers[i].Image = old.InitContainers[i].Image
	}
	s.ActiveDeadlineSeconds, s.Tolerations, s.SchedulingGates = old.ActiveDeadlineSeconds, old.Tolerations, old.SchedulingGates
	if len(old.SchedulingGates) > 0 {
		s.NodeSelector, s.Affinity = old.NodeSelector, old.Affinity
	}
	c.forbidden("spec", s, old, "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"+
		"`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)")
}

func (c *changes) claim(s corev1.PersistentVolumeClaimSpec, old *corev1.PersistentVolumeClaim) {
	if size := s.Resources.Requests.Storage(); size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		c.errs = append(c.errs, field.Forbidden(field.NewPath("spec", "resources", "requests", "storage"), "field can not be less than status.capacity"))
	}
	if old.Spec.VolumeName == "" {
		s.VolumeName = ""
	}
	if old.Spec.StorageClassName == nil {
		s.StorageClassName = nil
	}
	if old.Status.Phase == corev1.ClaimBound {
		s.Resources.Requests, s.VolumeAttributesClassName = old.Spec.Resources.Requests, old.Spec.VolumeAttributesClassName
	}
	c.forbidden("spec", s, old.Spec, "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims")
	c.invalid("volumeMode", s.VolumeMode, old.Spec.VolumeMode, immutable)
}

func (c *changes) job(s batchv1.JobSpec, job *batchv1.Job) {
	old := job.Spec
	if ptr.Deref(old.Suspend, false) && job.Status.StartTime == nil {
		pod, oldPod := &s.Template.Spec, old.Template.Spec
		s.Template.ObjectMeta = old.Template.ObjectMeta
		pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.SchedulingGates = oldPod.NodeSelector, oldPod.Affinity, oldPod.Tolerations, oldPod.SchedulingGates
	}
	if *s.CompletionMode != batchv1.IndexedCompletion {
		c.invalid("spec.completions", s.Completions, old.Completions, immutable)
	} else if differ(s.Completions, s.Parallelism) {
		c.invalid("spec.completions", s.Completions, old.Completions, "can only be modified in tandem with spec.parallelism")
	}
	c.invalid("spec.selector", s.Selector, old.Selector, immutable)
	c.invalid("spec.template", s.Template, old.Template, immutable)
	c.invalid("spec.completionMode", s.CompletionMode, old.CompletionMode, immutable)
	c.invalid("spec.podFailurePolicy", s.PodFailurePolicy, old.PodFailurePolicy, immutable)
	c.invalid("spec.backoffLimitPerIndex", s.BackoffLimitPerIndex, old.BackoffLimitPerIndex, immutable)
	c.invalid("spec.managedBy", s.ManagedBy, old.ManagedBy, immutable)
	c.invalid("spec.successPolicy", s.SuccessPolicy, old.SuccessPolicy, immutable)
}
