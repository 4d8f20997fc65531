package controller

import (
	"crypto/rand"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
)

const (
	natsImage = "nats:2.12"

	// maxServers is the largest spec.native.replicas.
	maxServers = 9

	childPrefix = "eventbus-"
	// A StatefulSet with a name of over 52 characters cannot label its Pods.
	maxBusName = 52 - len(childPrefix)

	// secretAnnotation restarts the servers when their Secret is replaced.
	secretAnnotation = v1alpha1.Group + "/secret-uid"
	// configAnnotation holds the configuration, which a Pod mounts as a file. So it needs no ConfigMap.
	configAnnotation = v1alpha1.Group + "/config"
)

// The configuration takes all that holds the token from the environment. Any user of a
// node can read the arguments of its processes.
const serverConfig = "http_port: 8222\nauthorization { token: $QUOTED_TOKEN }\n"

const clusterConfig = `cluster {
  name: $CLUSTER_NAME
  port: 6222
  authorization { user: route, password: $QUOTED_TOKEN }
  routes: $ROUTES
}
`

// childName names the Secret, the Service and the StatefulSet. A fixed name is
// what keeps a retry, or another replica, from making a second one.
func childName(bus *v1alpha1.EventBus) string { return childPrefix + bus.Name }

func podLabels(bus *v1alpha1.EventBus) map[string]string {
	return map[string]string{v1alpha1.Group + "/bus": bus.Name}
}

// tokenSecret has a new token each time. Only the first is stored.
func tokenSecret(bus *v1alpha1.EventBus) *corev1.Secret {
	data := map[string][]byte{v1alpha1.TokenKey: []byte(rand.Text())}
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: childName(bus)}, Data: data, Immutable: new(true)}
}

func service(bus *v1alpha1.EventBus) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: childName(bus)}, Spec: corev1.ServiceSpec{
		Type:      corev1.ServiceTypeClusterIP,
		ClusterIP: corev1.ClusterIPNone,
		Selector:  podLabels(bus),
		Ports: []corev1.ServicePort{
			{Name: "client", Port: 4222, TargetPort: intstr.FromInt32(4222)},
			{Name: "cluster", Port: 6222, TargetPort: intstr.FromInt32(6222)},
		},
	}}
}

func servers(bus *v1alpha1.EventBus) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: childName(bus)}, Spec: appsv1.StatefulSetSpec{
		Replicas:            new(bus.Spec.Native.Replicas),
		ServiceName:         childName(bus),
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
		Selector:            &metav1.LabelSelector{MatchLabels: podLabels(bus)},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: podLabels(bus), Annotations: map[string]string{configAnnotation: serverConfig + clusterConfig}},
			Spec:       natsPod(bus),
		},
	}}
	if storage := bus.Spec.Native.Storage; storage != nil {
		addStorage(&set.Spec, storage)
	}
	return set
}

// addStorage keeps the size out of the Pod template, so that a new one restarts no server.
func addStorage(set *appsv1.StatefulSetSpec, storage *v1alpha1.Storage) {
	set.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: storage.StorageClassName,
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: storage.Size}},
	}}}
	// By default the limit would be the free space at the server's start, and not grow with the volume.
	const jetStream = "server_name: $HOSTNAME\njetstream { store_dir: /data/%s, max_file_store: 1024TB }\n"
	set.Template.Annotations[configAnnotation] += fmt.Sprintf(jetStream, "cluster")
	if *set.Replicas == 1 { // a JetStream cluster takes two servers, and deletes the streams that it finds of a single one
		set.Template.Annotations[configAnnotation] = serverConfig + fmt.Sprintf(jetStream, "single")
	}
	user, nats := set.Template.Spec.SecurityContext, &set.Template.Spec.Containers[0]
	user.FSGroup = user.RunAsUser
	nats.VolumeMounts = append(nats.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
	nats.ReadinessProbe.HTTPGet.Path += "?js-enabled-only=true" // the others find a server only once it is ready
}

// natsPod passes the restricted Pod Security level.
func natsPod(bus *v1alpha1.EventBus) corev1.PodSpec {
	child := childName(bus)
	// Each server has a route to all that there can be, so scaling changes no Pod.
	routes := make([]string, maxServers)
	if bus.Spec.Native.Storage != nil {
		routes = routes[:3] // JetStream waits for a majority of them. The other servers learn of each other from these.
	}
	for i := range routes {
		routes[i] = fmt.Sprintf(`"nats://route:$(TOKEN)@%s-%d.%s:6222"`, child, i, child)
	}
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(65532)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{Path: "nats.conf", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + configAnnotation + "']"}}},
		}}}},
		Containers: []corev1.Container{{
			Name:            "nats",
			Image:           natsImage,
			ImagePullPolicy: corev1.PullIfNotPresent,
			Args:            []string{"--config=/etc/nats/nats.conf"},
			VolumeMounts:    []corev1.VolumeMount{{Name: "config", MountPath: "/etc/nats", ReadOnly: true}},
			Env: []corev1.EnvVar{
				{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{
					SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: child}, Key: v1alpha1.TokenKey},
				}},
				// NATS parses these values. Without quotes it would take a token such as 2K... for a number.
				{Name: "QUOTED_TOKEN", Value: `"$(TOKEN)"`},
				{Name: "CLUSTER_NAME", Value: `"` + child + `"`},
				{Name: "ROUTES", Value: "[" + strings.Join(routes, ",") + "]"},
			},
			ReadinessProbe: &corev1.Probe{PeriodSeconds: 5, ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8222)},
			}},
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
