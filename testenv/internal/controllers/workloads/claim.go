package workloads

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const claimProtection = "kubernetes.io/pvc-protection"

// claim binds and grows a claim, and keeps it while a Pod on the node uses it.
func (p *planner) claim(claim *corev1.PersistentVolumeClaim) {
	consumers := find[*corev1.Pod](p, byClaim, claim.Name)
	if deleting(claim) {
		if !slices.ContainsFunc(consumers, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
			update(p, claim, func(c *corev1.PersistentVolumeClaim) { controllerutil.RemoveFinalizer(c, claimProtection) })
		}
		return
	}
	setting, _ := p.setting(claim)
	className := ptr.Deref(claim.Spec.StorageClassName, "")
	class := get[*storagev1.StorageClass](p, "", className)
	if class == nil && className != "" {
		p.confirm(Key{"StorageClass", "", className}) // It may be new.
	}
	class = cmp.Or(class, &storagev1.StorageClass{})
	waits := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer && len(consumers) == 0 && claim.Spec.VolumeName == ""
	bound := claim.Status.Phase == corev1.ClaimBound
	if !bound && (waits || setting == Held) {
		return
	}
	update(p, claim, func(c *corev1.PersistentVolumeClaim) {
		c.Spec.VolumeName = cmp.Or(c.Spec.VolumeName, "pvc-"+string(c.UID))
	})
	size := claim.Spec.Resources.Requests.Storage()
	grows := size.Cmp(*claim.Status.Capacity.Storage()) > 0 && ptr.Deref(class.AllowVolumeExpansion, false)
	var conditions []corev1.PersistentVolumeClaimCondition
	if grows && setting == Held {
		conditions = append(conditions, corev1.PersistentVolumeClaimCondition{
			Type: corev1.PersistentVolumeClaimResizing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		})
	} else if grows || !bound {
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: *size}
	}
	claim.Status.Phase, claim.Status.AccessModes = corev1.ClaimBound, claim.Spec.AccessModes
	claim.Status.Conditions = keepTimes(claim.Status.Conditions, conditions)
}
