package readiness

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

func service(s *corev1.Service) Result {
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer && len(s.Status.LoadBalancer.Ingress) == 0 {
		return waiting("its load balancer has no address")
	}
	return Result{Ready: true}
}

func claim(c *corev1.PersistentVolumeClaim) Result {
	s, class := &c.Status, ptr.Deref(c.Spec.VolumeAttributesClassName, "")
	size, wanted := s.Capacity.Storage(), c.Spec.Resources.Requests.Storage()
	small, resize := !size.IsZero() && size.Cmp(*wanted) < 0, string(s.AllocatedResourceStatuses[corev1.ResourceStorage])
	// A refusal may be that of an earlier, larger request. Kubernetes 1.30 says Failed.
	refused := (strings.HasSuffix(resize, "Infeasible") || strings.HasSuffix(resize, "Failed")) && s.AllocatedResources.Storage().Cmp(*wanted) <= 0
	switch {
	case s.Phase == corev1.ClaimLost:
		return stalled("its volume is lost")
	case s.Phase != corev1.ClaimBound: // only its class knows whether it waits for a consumer
		return Result{Message: "it is not bound to a volume", NeedsPod: c.Spec.VolumeName == ""}
	case small && refused:
		return stalled("it cannot grow from %s to %s (%s)", size, wanted, resize)
	case small:
		r := waiting("it has %s of %s", size, wanted)
		r.NeedsPod = slices.ContainsFunc(s.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
			return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending
		})
		return r
	case class != "" && class != ptr.Deref(s.CurrentVolumeAttributesClassName, ""):
		if m := s.ModifyVolumeStatus; m != nil && m.TargetVolumeAttributesClassName == class && m.Status == corev1.PersistentVolumeClaimModifyVolumeInfeasible {
			return stalled("its volume cannot get the attributes of class %s", class)
		}
		return waiting("its volume has yet to get the attributes of class %s", class)
	case s.ModifyVolumeStatus != nil && s.ModifyVolumeStatus.Status == corev1.PersistentVolumeClaimModifyVolumeInProgress:
		return waiting("its volume's attributes are being changed")
	}
	return Result{Ready: true}
}

func volume(v *corev1.PersistentVolume) Result {
	if v.Status.Phase == corev1.VolumeFailed || v.Status.Phase == corev1.VolumeReleased {
		return Result{Stalled: v.Status.Phase == corev1.VolumeFailed, Message: "no claim can use it, since it is " + string(v.Status.Phase)}
	}
	return Result{Ready: true}
}

func attachment(a *storagev1.VolumeAttachment) Result {
	if !a.Status.Attached {
		return waiting("it is not attached")
	}
	return Result{Ready: true}
}

func signingRequest(r *certificatesv1.CertificateSigningRequest) Result {
	for _, c := range r.Status.Conditions {
		if c.Type == certificatesv1.CertificateDenied || c.Type == certificatesv1.CertificateFailed {
			return stalled("%s (%s)", c.Type, c.Reason)
		}
	}
	if len(r.Status.Certificate) == 0 {
		return waiting("it has no certificate")
	}
	return Result{Ready: true}
}
