package builtin

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

func defaultPod(part any) {
	switch o := part.(type) {
	case *corev1.Pod: // not PodSpec: a template has none of these
		orNew(&o.Spec.EnableServiceLinks, true)
		for _, containers := range [][]corev1.Container{o.Spec.InitContainers, o.Spec.Containers} {
			for i := range containers {
				c := &containers[i]
				putAll(&c.Resources.Requests, c.Resources.Limits)
				for j := range c.Ports {
					if o.Spec.HostNetwork {
						or(&c.Ports[j].HostPort, c.Ports[j].ContainerPort)
					}
				}
			}
		}
	case *corev1.PodSpec:
		or(&o.DNSPolicy, corev1.DNSClusterFirst)
		or(&o.RestartPolicy, corev1.RestartPolicyAlways)
		or(&o.SchedulerName, corev1.DefaultSchedulerName)
		orNew(&o.SecurityContext, corev1.PodSecurityContext{})
		orNew(&o.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		or(&o.ServiceAccountName, o.DeprecatedServiceAccount)
		o.DeprecatedServiceAccount = o.ServiceAccountName
	case *corev1.EphemeralContainerCommon:
		defaultPod((*corev1.Container)(o))
	case *corev1.Container:
		or(&o.ImagePullPolicy, pullPolicy(o.Image))
		or(&o.TerminationMessagePath, corev1.TerminationMessagePathDefault)
		or(&o.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	case *corev1.ContainerPort:
		or(&o.Protocol, corev1.ProtocolTCP)
	case *corev1.Probe:
		or(&o.TimeoutSeconds, 1)
		or(&o.PeriodSeconds, 10)
		or(&o.SuccessThreshold, 1)
		or(&o.FailureThreshold, 3)
	case *corev1.HTTPGetAction:
		or(&o.Path, "/")
		or(&o.Scheme, corev1.URISchemeHTTP)
	case *corev1.GRPCAction:
		orNew(&o.Service, "")
	case *corev1.ObjectFieldSelector:
		or(&o.APIVersion, "v1")
	case *corev1.FileKeySelector:
		orNew(&o.Optional, false)
	}
}

// pullPolicy is Always for the tag "latest", which an image with neither tag nor digest has.
func pullPolicy(image string) corev1.PullPolicy {
	name, _, digest := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(path.Base(name), ":")
	if tag == "latest" || image != "" && !tagged && !digest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultVolume(part any) {
	const mode = 0o644
	switch o := part.(type) {
	case *corev1.VolumeSource:
		or(o, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	case *corev1.SecretVolumeSource:
		orNew(&o.DefaultMode, mode)
	case *corev1.ConfigMapVolumeSource:
		orNew(&o.DefaultMode, mode)
	case *corev1.DownwardAPIVolumeSource:
		orNew(&o.DefaultMode, mode)
	case *corev1.ProjectedVolumeSource:
		orNew(&o.DefaultMode, mode)
	case *corev1.ServiceAccountTokenProjection:
		orNew(&o.ExpirationSeconds, 3600)
	case *corev1.HostPathVolumeSource:
		orNew(&o.Type, corev1.HostPathUnset)
	case *corev1.ISCSIVolumeSource:
		or(&o.ISCSIInterface, "default")
	case *corev1.ISCSIPersistentVolumeSource:
		or(&o.ISCSIInterface, "default")
	case *corev1.RBDVolumeSource:
		or(&o.RBDPool, "rbd")
		or(&o.RadosUser, "admin")
		or(&o.Keyring, "/etc/ceph/keyring")
	case *corev1.RBDPersistentVolumeSource:
		or(&o.RBDPool, "rbd")
		or(&o.RadosUser, "admin")
		or(&o.Keyring, "/etc/ceph/keyring")
	case *corev1.ScaleIOVolumeSource:
		or(&o.StorageMode, "ThinProvisioned")
		or(&o.FSType, "xfs")
	case *corev1.ScaleIOPersistentVolumeSource:
		or(&o.StorageMode, "ThinProvisioned")
		or(&o.FSType, "xfs")
	case *corev1.AzureDiskVolumeSource:
		orNew(&o.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		orNew(&o.Kind, corev1.AzureSharedBlobDisk)
		orNew(&o.FSType, "ext4")
		orNew(&o.ReadOnly, false)
	case *corev1.PersistentVolume:
		or(&o.Status.Phase, corev1.VolumePending)
		or(&o.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		orNew(&o.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *corev1.PersistentVolumeClaim:
		or(&o.Status.Phase, corev1.ClaimPending)
	case *corev1.PersistentVolumeClaimSpec:
		orNew(&o.VolumeMode, corev1.PersistentVolumeFilesystem)
	}
}

func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	some, all := false, true
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			some = some || !request.IsZero() || !limit.IsZero()
			all = all && !limit.IsZero() && equality.Semantic.DeepEqual(request, limit)
		}
	}
	switch {
	case !some:
		return corev1.PodQOSBestEffort
	case all:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
