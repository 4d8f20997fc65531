package embedded

import (
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is a built-in kind that the server stores.
type kind struct {
	gv           schema.GroupVersion
	resource     string
	shortName    string
	object, list runtime.Object
	cluster      bool // cluster-scoped
	generation   bool // metadata.generation follows the spec
}

func (k kind) name() string { return reflect.TypeOf(k.object).Elem().Name() }

func builtinKinds() []kind {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	rbac, networking, admission := rbacv1.SchemeGroupVersion, networkingv1.SchemeGroupVersion, admissionv1.SchemeGroupVersion
	return []kind{
		{core, "namespaces", "ns", &corev1.Namespace{}, &corev1.NamespaceList{}, true, false},
		{core, "secrets", "", &corev1.Secret{}, &corev1.SecretList{}, false, false},
		{core, "configmaps", "cm", &corev1.ConfigMap{}, &corev1.ConfigMapList{}, false, false},
		{core, "services", "svc", &corev1.Service{}, &corev1.ServiceList{}, false, false},
		{core, "serviceaccounts", "sa", &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}, false, false},
		{core, "persistentvolumeclaims", "pvc", &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}, false, false},
		{core, "pods", "po", &corev1.Pod{}, &corev1.PodList{}, false, true},
		{core, "events", "ev", &corev1.Event{}, &corev1.EventList{}, false, false},
		{eventsv1.SchemeGroupVersion, "events", "", &eventsv1.Event{}, &eventsv1.EventList{}, false, false},
		{coordinationv1.SchemeGroupVersion, "leases", "", &coordinationv1.Lease{}, &coordinationv1.LeaseList{}, false, false},
		{apps, "deployments", "deploy", &appsv1.Deployment{}, &appsv1.DeploymentList{}, false, true},
		{apps, "statefulsets", "sts", &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}, false, true},
		{apps, "daemonsets", "ds", &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}, false, true},
		{batch, "jobs", "", &batchv1.Job{}, &batchv1.JobList{}, false, true},
		{batch, "cronjobs", "cj", &batchv1.CronJob{}, &batchv1.CronJobList{}, false, true},
		{networking, "ingresses", "ing", &networkingv1.Ingress{}, &networkingv1.IngressList{}, false, true},
		{networking, "networkpolicies", "netpol", &networkingv1.NetworkPolicy{}, &networkingv1.NetworkPolicyList{}, false, true},
		{policyv1.SchemeGroupVersion, "poddisruptionbudgets", "pdb", &policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}, false, true},
		{rbac, "roles", "", &rbacv1.Role{}, &rbacv1.RoleList{}, false, false},
		{rbac, "rolebindings", "", &rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}, false, false},
		{rbac, "clusterroles", "", &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleList{}, true, false},
		{rbac, "clusterrolebindings", "", &rbacv1.ClusterRoleBinding{}, &rbacv1.ClusterRoleBindingList{}, true, false},
		{admission, "validatingadmissionpolicies", "", &admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyList{}, true, true},
		{admission, "validatingadmissionpolicybindings", "", &admissionv1.ValidatingAdmissionPolicyBinding{}, &admissionv1.ValidatingAdmissionPolicyBindingList{}, true, true},
	}
}

// selectable returns the fields of obj, beyond name and namespace, that a
// field selector may use.
func selectable(obj runtime.Object) fields.Set {
	switch o := obj.(type) {
	case *corev1.Secret:
		return fields.Set{"type": string(o.Type)}
	case *corev1.Pod:
		return fields.Set{"spec.nodeName": o.Spec.NodeName, "status.phase": string(o.Status.Phase)}
	case *corev1.Event:
		return eventFields("involvedObject", o.InvolvedObject, o.Reason, o.Type)
	case *eventsv1.Event:
		return eventFields("regarding", o.Regarding, o.Reason, o.Type)
	}
	return fields.Set{}
}

func eventFields(prefix string, about corev1.ObjectReference, reason, eventType string) fields.Set {
	return fields.Set{
		prefix + ".apiVersion": about.APIVersion, prefix + ".kind": about.Kind, prefix + ".uid": string(about.UID),
		prefix + ".namespace": about.Namespace, prefix + ".name": about.Name, "reason": reason, "type": eventType,
	}
}

// normalize does the little defaulting without which common tests would mislead.
func normalize(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.Secret:
		if o.Type == "" {
			o.Type = corev1.SecretTypeOpaque
		}
		for k, v := range o.StringData {
			if o.Data == nil {
				o.Data = map[string][]byte{}
			}
			o.Data[k] = []byte(v)
		}
		o.StringData = nil
	case *corev1.Namespace:
		if o.Labels == nil {
			o.Labels = map[string]string{}
		}
		o.Labels[corev1.LabelMetadataName] = o.Name
		if o.Status.Phase == "" {
			o.Status.Phase = corev1.NamespaceActive
		}
	}
}
