package builtin

import (
	"math"
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Default gives an object its defaults, as the server does when it decodes one.
// It has the signature that a scheme asks for.
func Default(obj any) {
	visit(reflect.ValueOf(obj), func(part any) {
		defaultPod(part)
		defaultVolume(part)
		defaultWorkload(part)
		defaultCore(part)
		defaultAccess(part)
	})
}

// visit calls f with a pointer to each struct and map in v, outer ones first.
func visit(v reflect.Value, f func(any)) {
	switch v.Kind() {
	case reflect.Pointer:
		visit(v.Elem(), f)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Struct {
			for i := range v.Len() {
				visit(v.Index(i), f)
			}
		}
	case reflect.Map:
		f(v.Addr().Interface())
	case reflect.Struct:
		f(v.Addr().Interface())
		for _, field := range v.Fields() {
			if field.CanSet() {
				visit(field, f)
			}
		}
	}
}

// or sets a field that has its zero value.
func or[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// orNew sets a field that is nil.
func orNew[T any](field **T, value T) { or(field, &value) }

// put sets an entry of a map that may be nil, unless it is there.
func put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	if _, ok := (*m)[key]; !ok {
		(*m)[key] = value
	}
}

// putAll copies the quantities that a list lacks.
func putAll(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, quantity := range from {
		put(list, name, quantity.DeepCopy())
	}
}

func defaultWorkload(part any) {
	switch o := part.(type) {
	case *appsv1.DeploymentSpec:
		orNew(&o.Replicas, 1)
		orNew(&o.RevisionHistoryLimit, 10)
		orNew(&o.ProgressDeadlineSeconds, 600)
		if or(&o.Strategy.Type, "RollingUpdate"); o.Strategy.Type == "RollingUpdate" {
			orNew(&o.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
			orNew(&o.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
			orNew(&o.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		}
	case *appsv1.ReplicaSetSpec:
		orNew(&o.Replicas, 1)
	case *appsv1.DaemonSet:
		put(&o.Annotations, appsv1.DeprecatedTemplateGeneration, "0")
	case *appsv1.DaemonSetSpec:
		orNew(&o.RevisionHistoryLimit, 10)
		if or(&o.UpdateStrategy.Type, "RollingUpdate"); o.UpdateStrategy.Type == "RollingUpdate" {
			orNew(&o.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
			orNew(&o.UpdateStrategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
			orNew(&o.UpdateStrategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
		}
	case *appsv1.StatefulSetSpec:
		orNew(&o.Replicas, 1)
		orNew(&o.RevisionHistoryLimit, 10)
		or(&o.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
		orNew(&o.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
		for i := range o.VolumeClaimTemplates {
			o.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		}
	case *appsv1.StatefulSetUpdateStrategy:
		if o.Type == "" {
			o.Type = "RollingUpdate"
			orNew(&o.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
		}
		if o.Type == "RollingUpdate" && o.RollingUpdate != nil {
			orNew(&o.RollingUpdate.Partition, 0)
		}
	case *appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy:
		or(&o.WhenDeleted, "Retain")
		or(&o.WhenScaled, "Retain")
	case *batchv1.Job: // not JobSpec: a CronJob's template has none of these
		if o.Spec.Parallelism == nil {
			orNew(&o.Spec.Completions, 1)
		}
		orNew(&o.Spec.Parallelism, 1)
		if o.Spec.BackoffLimitPerIndex != nil {
			orNew(&o.Spec.BackoffLimit, math.MaxInt32)
		}
		orNew(&o.Spec.BackoffLimit, 6)
		if o.Spec.PodFailurePolicy != nil {
			orNew(&o.Spec.PodReplacementPolicy, batchv1.Failed)
		}
		orNew(&o.Spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
		orNew(&o.Spec.CompletionMode, batchv1.NonIndexedCompletion)
		orNew(&o.Spec.Suspend, false)
		orNew(&o.Spec.ManualSelector, false)
		if len(o.Labels) == 0 {
			o.Labels = o.Spec.Template.Labels // one map, so that both get the generated labels
		}
	case *batchv1.PodFailurePolicyOnPodConditionsPattern:
		or(&o.Status, corev1.ConditionTrue)
	case *batchv1.CronJobSpec:
		or(&o.ConcurrencyPolicy, batchv1.AllowConcurrent)
		orNew(&o.Suspend, false)
		orNew(&o.SuccessfulJobsHistoryLimit, 3)
		orNew(&o.FailedJobsHistoryLimit, 1)
	case *autoscalingv1.HorizontalPodAutoscalerSpec:
		orNew(&o.MinReplicas, 1)
	case *autoscalingv2.HorizontalPodAutoscalerSpec:
		orNew(&o.MinReplicas, 1)
		if len(o.Metrics) == 0 {
			o.Metrics = []autoscalingv2.MetricSpec{cpuMetric(80)}
		}
	case *autoscalingv2.HorizontalPodAutoscalerBehavior:
		double := autoscalingv2.HPAScalingPolicy{Type: "Percent", Value: 100, PeriodSeconds: 15}
		defaultScaling(&o.ScaleDown, double)
		defaultScaling(&o.ScaleUp, autoscalingv2.HPAScalingPolicy{Type: "Pods", Value: 4, PeriodSeconds: 15}, double)
		orNew(&o.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultScaling(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	orNew(rules, autoscalingv2.HPAScalingRules{})
	orNew(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

func defaultCore(part any) {
	switch o := part.(type) {
	case *corev1.ResourceList:
		for name, quantity := range *o {
			quantity.RoundUp(resource.Milli)
			(*o)[name] = quantity
		}
	case *corev1.Namespace:
		or(&o.Status.Phase, corev1.NamespaceActive)
		if o.Name != "" {
			delete(o.Labels, corev1.LabelMetadataName)
			put(&o.Labels, corev1.LabelMetadataName, o.Name)
		}
	case *corev1.Node:
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = o.Status.Capacity.DeepCopy()
		}
		pair(&o.Spec.PodCIDR, &o.Spec.PodCIDRs)
	case *corev1.Secret:
		or(&o.Type, corev1.SecretTypeOpaque)
		for key, value := range o.StringData {
			delete(o.Data, key)
			put(&o.Data, key, []byte(value))
		}
		o.StringData = nil
	case *corev1.Service:
		defaultService(o)
	case *corev1.LimitRangeItem:
		if o.Type == corev1.LimitTypeContainer {
			putAll(&o.Default, o.Max)
			putAll(&o.DefaultRequest, o.Default)
			putAll(&o.DefaultRequest, o.Min)
		}
	case *corev1.EndpointPort:
		or(&o.Protocol, corev1.ProtocolTCP)
	case *schedulingv1.PriorityClass:
		orNew(&o.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *networkingv1.IngressClassParametersReference:
		orNew(&o.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	case *discoveryv1.EndpointPort:
		orNew(&o.Name, "")
		orNew(&o.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicyPort:
		orNew(&o.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicySpec:
		if len(o.PolicyTypes) == 0 {
			o.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
			if len(o.Egress) > 0 {
				o.PolicyTypes = append(o.PolicyTypes, networkingv1.PolicyTypeEgress)
			}
		}
	case *storagev1.StorageClass:
		orNew(&o.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		orNew(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	}
}

// pair keeps an old field and the list that took its place in step. The old one wins.
func pair(first *string, all *[]string) {
	switch {
	case *first != "" && (len(*all) == 0 || (*all)[0] != *first):
		*all = []string{*first}
	case len(*all) > 0:
		*first = (*all)[0]
	}
}

func defaultAccess(part any) {
	switch o := part.(type) {
	case *rbacv1.RoleRef:
		or(&o.APIGroup, rbacv1.GroupName)
	case *rbacv1.Subject:
		if o.Kind == rbacv1.UserKind || o.Kind == rbacv1.GroupKind {
			or(&o.APIGroup, rbacv1.GroupName)
		}
	case *admissionv1.MutatingWebhook:
		orNew(&o.FailurePolicy, admissionv1.Fail)
		orNew(&o.TimeoutSeconds, 10)
		orNew(&o.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
		defaultMatch(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
	case *admissionv1.ValidatingWebhook:
		orNew(&o.FailurePolicy, admissionv1.Fail)
		orNew(&o.TimeoutSeconds, 10)
		defaultMatch(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
	case *admissionv1.MatchResources:
		defaultMatch(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
	case *admissionv1.Rule:
		orNew(&o.Scope, admissionv1.AllScopes)
	case *admissionv1.ServiceReference:
		orNew(&o.Port, 443)
	case *admissionv1.ValidatingAdmissionPolicySpec:
		orNew(&o.FailurePolicy, admissionv1.Fail)
	}
}

func defaultMatch(policy **admissionv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	orNew(policy, admissionv1.Equivalent)
	orNew(namespaces, metav1.LabelSelector{})
	orNew(objects, metav1.LabelSelector{})
}
