// Package builtin says how the built-in kinds behave: what only
// k8s.io/kubernetes knows, which cannot be imported. It makes no request.
// TestTheEmbeddedServerAgreesWithACluster compares it with kube-apiserver.
package builtin

import (
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Trait is a way in which some kinds differ from the rest.
type Trait uint

const (
	// ClusterScoped objects have no namespace.
	ClusterScoped Trait = 1 << iota
	// Generation counts the changes to the spec.
	Generation
	// Scale is the subresource of that name.
	Scale
	// CreateOnUpdate lets an update create a missing object.
	CreateOnUpdate
	// ConditionalUpdate refuses an update without a resourceVersion.
	ConditionalUpdate
	// ReturnsDeleted answers a deletion with the object, not a Status.
	ReturnsDeleted
	// OrphansByDefault keeps the dependents unless a deletion has a policy.
	OrphansByDefault
	// NoDependents ignores a deletion's policy.
	NoDependents
	// AnyFinalizer accepts a finalizer whose name has no domain.
	AnyFinalizer
)

// Kind is a built-in kind that the embedded server stores.
type Kind struct {
	GroupVersion        schema.GroupVersion
	Resource, ShortName string
	Object, List        runtime.Object
	traits              Trait
}

// Name is like "Deployment".
func (k Kind) Name() string { return reflect.TypeOf(k.Object).Elem().Name() }

// Versions returns those in which the kind is served, the stored one first.
func (k Kind) Versions() []schema.GroupVersion {
	if k.GroupVersion == autoscalingv2.SchemeGroupVersion {
		return []schema.GroupVersion{k.GroupVersion, {Group: k.GroupVersion.Group, Version: "v1"}}
	}
	return []schema.GroupVersion{k.GroupVersion}
}

// Has reports whether the kind has a trait.
func (k Kind) Has(t Trait) bool { return k.traits&t != 0 }

// HasStatus reports whether the kind has a status subresource.
func (k Kind) HasStatus() bool { return fieldOf(k.Object, "Status").IsValid() }

func fieldOf(obj runtime.Object, name string) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName(name)
}

// Kinds returns the kinds.
func Kinds() []Kind {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	rbac, networking, admission := rbacv1.SchemeGroupVersion, networkingv1.SchemeGroupVersion, admissionv1.SchemeGroupVersion
	const admissionTraits = ClusterScoped | Generation | ConditionalUpdate | AnyFinalizer
	return []Kind{
		{core, "namespaces", "ns", &corev1.Namespace{}, &corev1.NamespaceList{}, ClusterScoped | ReturnsDeleted},
		{core, "nodes", "no", &corev1.Node{}, &corev1.NodeList{}, ClusterScoped},
		{core, "secrets", "", &corev1.Secret{}, &corev1.SecretList{}, 0},
		{core, "configmaps", "cm", &corev1.ConfigMap{}, &corev1.ConfigMapList{}, 0},
		{core, "services", "svc", &corev1.Service{}, &corev1.ServiceList{}, CreateOnUpdate | ReturnsDeleted},
		{core, "serviceaccounts", "sa", &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}, ReturnsDeleted},
		{core, "persistentvolumes", "pv", &corev1.PersistentVolume{}, &corev1.PersistentVolumeList{}, ClusterScoped | ReturnsDeleted},
		{core, "persistentvolumeclaims", "pvc", &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}, ReturnsDeleted},
		{core, "pods", "po", &corev1.Pod{}, &corev1.PodList{}, Generation | ReturnsDeleted},
		{core, "endpoints", "ep", &corev1.Endpoints{}, &corev1.EndpointsList{}, CreateOnUpdate},
		{core, "resourcequotas", "quota", &corev1.ResourceQuota{}, &corev1.ResourceQuotaList{}, ReturnsDeleted},
		{core, "limitranges", "limits", &corev1.LimitRange{}, &corev1.LimitRangeList{}, CreateOnUpdate},
		{core, "events", "ev", &corev1.Event{}, &corev1.EventList{}, CreateOnUpdate | NoDependents | AnyFinalizer},
		{eventsv1.SchemeGroupVersion, "events", "", &eventsv1.Event{}, &eventsv1.EventList{}, CreateOnUpdate | NoDependents},
		{coordinationv1.SchemeGroupVersion, "leases", "", &coordinationv1.Lease{}, &coordinationv1.LeaseList{}, CreateOnUpdate | ConditionalUpdate | AnyFinalizer},
		{apps, "deployments", "deploy", &appsv1.Deployment{}, &appsv1.DeploymentList{}, Generation | Scale},
		{apps, "replicasets", "rs", &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}, Generation | Scale},
		{apps, "statefulsets", "sts", &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}, Generation | Scale},
		{apps, "daemonsets", "ds", &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}, Generation},
		{apps, "controllerrevisions", "", &appsv1.ControllerRevision{}, &appsv1.ControllerRevisionList{}, 0},
		{batch, "jobs", "", &batchv1.Job{}, &batchv1.JobList{}, Generation | OrphansByDefault},
		{batch, "cronjobs", "cj", &batchv1.CronJob{}, &batchv1.CronJobList{}, Generation},
		{autoscalingv2.SchemeGroupVersion, "horizontalpodautoscalers", "hpa", &autoscalingv2.HorizontalPodAutoscaler{}, &autoscalingv2.HorizontalPodAutoscalerList{}, 0},
		{discoveryv1.SchemeGroupVersion, "endpointslices", "", &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{}, Generation},
		{networking, "ingresses", "ing", &networkingv1.Ingress{}, &networkingv1.IngressList{}, Generation},
		{networking, "ingressclasses", "", &networkingv1.IngressClass{}, &networkingv1.IngressClassList{}, ClusterScoped | Generation},
		{networking, "networkpolicies", "netpol", &networkingv1.NetworkPolicy{}, &networkingv1.NetworkPolicyList{}, Generation},
		{policyv1.SchemeGroupVersion, "poddisruptionbudgets", "pdb", &policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}, Generation | ConditionalUpdate | AnyFinalizer},
		{storagev1.SchemeGroupVersion, "storageclasses", "sc", &storagev1.StorageClass{}, &storagev1.StorageClassList{}, ClusterScoped | ReturnsDeleted},
		{schedulingv1.SchemeGroupVersion, "priorityclasses", "pc", &schedulingv1.PriorityClass{}, &schedulingv1.PriorityClassList{}, ClusterScoped},
		{rbac, "roles", "", &rbacv1.Role{}, &rbacv1.RoleList{}, CreateOnUpdate},
		{rbac, "rolebindings", "", &rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}, CreateOnUpdate},
		{rbac, "clusterroles", "", &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleList{}, ClusterScoped | CreateOnUpdate},
		{rbac, "clusterrolebindings", "", &rbacv1.ClusterRoleBinding{}, &rbacv1.ClusterRoleBindingList{}, ClusterScoped | CreateOnUpdate},
		{admission, "mutatingwebhookconfigurations", "", &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.MutatingWebhookConfigurationList{}, admissionTraits},
		{admission, "validatingwebhookconfigurations", "", &admissionv1.ValidatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfigurationList{}, admissionTraits},
		{admission, "validatingadmissionpolicies", "", &admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyList{}, admissionTraits},
		{admission, "validatingadmissionpolicybindings", "", &admissionv1.ValidatingAdmissionPolicyBinding{}, &admissionv1.ValidatingAdmissionPolicyBindingList{}, admissionTraits},
	}
}
