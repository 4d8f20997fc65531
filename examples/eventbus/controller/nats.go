package controller

import (
	"crypto/rand"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
)

const (
	natsImage = "nats:2.12"

	childPrefix = "eventbus-"
	// A StatefulSet with a name of over 52 characters cannot label its Pods.
	maxBusName = 52 - len(childPrefix)

	// secretAnnotation restarts the servers when their Secret is replaced.
	secretAnnotation = v1alpha1.Group + "/secret-uid"
)

// childKey names the Secret, the Service and the StatefulSet. A fixed name is
// what keeps a retry, or another replica, from making a second one.
func childKey(bus *v1alpha1.EventBus) client.ObjectKey {
	return client.ObjectKey{Namespace: bus.Namespace, Name: childPrefix + bus.Name}
}

func nativeURL(bus *v1alpha1.EventBus) string {
	return fmt.Sprintf("nats://%s.%s.svc:4222", childKey(bus).Name, bus.Namespace)
}

func podLabels(bus *v1alpha1.EventBus) labels.Set {
	return labels.Set{v1alpha1.Group + "/bus": bus.Name}
}

// shapeSecret makes a token once. Clients hold it, so it is never replaced.
func shapeSecret(secret *corev1.Secret) {
	if len(secret.Data[v1alpha1.TokenKey]) == 0 {
		secret.Data = map[string][]byte{v1alpha1.TokenKey: []byte(rand.Text())}
	}
	secret.Immutable = new(true)
}

func shapeService(service *corev1.Service, bus *v1alpha1.EventBus) {
	service.Spec.Type, service.Spec.ClusterIP, service.Spec.ExternalName = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone, ""
	service.Spec.Selector = podLabels(bus)
	service.Spec.Ports = []corev1.ServicePort{
		{Name: "client", Protocol: corev1.ProtocolTCP, Port: 4222, TargetPort: intstr.FromInt32(4222)},
		{Name: "cluster", Protocol: corev1.ProtocolTCP, Port: 6222, TargetPort: intstr.FromInt32(6222)},
	}
}

func shapeStatefulSet(set *appsv1.StatefulSet, bus *v1alpha1.EventBus, secret *corev1.Secret) {
	set.Spec.Replicas = new(bus.Spec.Native.Replicas)
	set.Spec.ServiceName = childKey(bus).Name
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: podLabels(bus)}

	template := &set.Spec.Template
	template.Labels = labels.Merge(template.Labels, podLabels(bus))
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, secretAnnotation, string(secret.UID))
	// The server fills in defaults, so only what we set is compared.
	if want := natsPod(bus); !equality.Semantic.DeepDerivative(want, template.Spec) {
		template.Spec = want
	}
}

// natsPod passes the restricted Pod Security level.
func natsPod(bus *v1alpha1.EventBus) corev1.PodSpec {
	child := childKey(bus).Name
	routes := make([]string, bus.Spec.Native.Replicas)
	for i := range routes {
		routes[i] = fmt.Sprintf("nats://route:$(TOKEN)@%s-%d.%s:6222", child, i, child)
	}
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(65532)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name:  "nats",
			Image: natsImage,
			Args: []string{
				"--auth=$(TOKEN)",
				"--http_port=8222",
				"--cluster_name=" + child,
				"--cluster=nats://route:$(TOKEN)@0.0.0.0:6222",
				"--routes=" + strings.Join(routes, ","),
			},
			Env: []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: child}, Key: v1alpha1.TokenKey},
			}}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8222)}},
				// DeepDerivative compares a number even if it is zero, so none is left to its default.
				TimeoutSeconds: 1, PeriodSeconds: 5, SuccessThreshold: 1, FailureThreshold: 3,
			},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
}

// rolledOut reports whether all servers run the current template, and are ready.
func rolledOut(set *appsv1.StatefulSet) (done bool, progress string) {
	want, have := *set.Spec.Replicas, set.Status
	if have.ObservedGeneration != set.Generation {
		return false, "waiting for the StatefulSet controller"
	}
	done = have.Replicas == want && have.UpdatedReplicas == want && have.ReadyReplicas == want
	return done, fmt.Sprintf("%d of %d servers are ready, %d up to date", have.ReadyReplicas, want, have.UpdatedReplicas)
}
