package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// statefulSet is one with what it has.
type statefulSet struct {
	*appsv1.StatefulSet
	history history
	// pods are sorted, the highest ordinal first.
	pods []*corev1.Pod
	// The wanted ordinals are from start to before end. Those before partition keep the current revision.
	start, partition, end int
}

func (p *planner) statefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	if claims := int(*spec.Replicas) * len(spec.VolumeClaimTemplates); claims > maxClaims {
		p.Err = fmt.Errorf("spec.replicas and spec.volumeClaimTemplates ask for %d claims, and testenv makes at most %d for a StatefulSet", claims, maxClaims)
	}
	p.limit("replicas", *spec.Replicas)
	s := statefulSet{StatefulSet: set, start: int(ptr.Deref(spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)}
	s.partition, s.end = s.start, s.start+int(*spec.Replicas)
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil {
		s.partition += int(ptr.Deref(rolling.Partition, 0))
	}
	selected := selects[*corev1.Pod](spec.Selector)
	s.pods = owned(p, func(pod *corev1.Pod) bool { return s.ordinal(pod) >= 0 && selected(pod) })
	slices.SortFunc(s.pods, func(a, b *corev1.Pod) int { return s.ordinal(b) - s.ordinal(a) })
	s.history = p.history(spec.Selector, &spec.Template, "controller.kubernetes.io/hash")
	if s.history.get(set.Status.CurrentRevision) == nil {
		set.Status.CurrentRevision = s.history.name
	}
	for _, step := range []func(*planner){s.retainClaims, s.manage} {
		if p.mayAct() {
			step(p)
		}
	}
	s.count(p)
	if p.mayAct() {
		unused := filter(s.history.unused(s.pods), func(r *appsv1.ControllerRevision) bool { return r.Name != set.Status.CurrentRevision })
		truncate(p, unused, spec.RevisionHistoryLimit)
	}
}

// ordinal is negative if the Pod's name is not one of the set's.
func (s statefulSet) ordinal(pod *corev1.Pod) int {
	suffix, ok := strings.CutPrefix(pod.Name, s.Name+"-")
	if n, err := strconv.Atoi(suffix); ok && err == nil && suffix == strconv.Itoa(n) {
		return n
	}
	return -1
}

func (s statefulSet) surplus(pod *corev1.Pod) bool {
	return s.ordinal(pod) < s.start || s.ordinal(pod) >= s.end
}

func (s statefulSet) lacksVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool {
		return !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == t.Name && v.PersistentVolumeClaim != nil })
	})
}

func (s statefulSet) rolls() bool {
	return s.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

// manage fills the wanted ordinals upwards, removes the others downwards, and then
// replaces outdated Pods one by one.
func (s statefulSet) manage(p *planner) {
	ordered := s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	wanted := make([]*corev1.Pod, max(0, s.end-s.start))
	for _, pod := range s.pods {
		if !s.surplus(pod) {
			wanted[s.ordinal(pod)-s.start] = pod
		}
	}
	for i, pod := range wanted {
		switch {
		case pod == nil:
			s.createPod(p, s.start+i)
		case deleting(pod):
		case finished(pod):
			p.write(Delete, pod)
		case s.lacksVolume(pod): // a cluster's controller tries for ever to add it
			s.createClaims(p, pod.Name)
			return
		case pod.Status.Phase == corev1.PodPending:
			s.createClaims(p, pod.Name)
		}
		if ordered && (pod == nil || !ready(pod)) {
			return
		}
	}
	surplus := filter(s.pods, s.surplus)
	for i, pod := range surplus {
		// Of several that are not ready, none goes.
		blocked := ordered && !ready(pod) && int(count(surplus[i+1:], ready)) < len(surplus[i+1:])
		if !deleting(pod) && !blocked {
			p.write(Delete, pod)
		}
		if ordered {
			return
		}
	}
	for i, pod := range slices.Backward(wanted) {
		if !s.rolls() || !p.mayAct() || s.start+i < s.partition || pod == nil || deleting(pod) {
			return
		}
		if revisionOf(pod) != s.history.name {
			p.write(Delete, pod)
		} else if !ready(pod) {
			return
		}
	}
}

func (s statefulSet) createPod(p *planner, ordinal int) {
	name, revision, template := fmt.Sprintf("%s-%d", s.Name, ordinal), s.history.name, &s.Spec.Template
	if ordinal < s.partition {
		if current := s.history.template(s.Status.CurrentRevision); current != nil {
			revision, template = s.Status.CurrentRevision, current
		}
	}
	pod := p.newPod(template, labels.Set{
		appsv1.StatefulSetPodNameLabel: name, appsv1.PodIndexLabel: strconv.Itoa(ordinal), appsv1.StatefulSetRevisionLabel: revision,
	})
	pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain = name, name, s.Spec.ServiceName
	for _, t := range slices.Backward(s.Spec.VolumeClaimTemplates) {
		others := filter(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name != t.Name })
		pod.Spec.Volumes = slices.Insert(others, 0, corev1.Volume{Name: t.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: t.Name + "-" + name},
		}})
	}
	if usable := s.createClaims(p, name); usable {
		p.create(pod)
	}
}

// createClaims reports false while one of a Pod's claims is on its way out.
func (s statefulSet) createClaims(p *planner, pod string) (usable bool) {
	usable = true
	for _, t := range s.Spec.VolumeClaimTemplates {
		name := t.Name + "-" + pod
		if claim := get[*corev1.PersistentVolumeClaim](p, s.Namespace, name); claim != nil {
			usable = usable && !deleting(claim) && controllerOf(claim).Kind != "Pod"
			continue
		}
		p.create(&corev1.PersistentVolumeClaim{Spec: t.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: name, Labels: labels.Merge(t.Labels, s.Spec.Selector.MatchLabels),
			Annotations: t.Annotations, Finalizers: t.Finalizers, OwnerReferences: t.OwnerReferences,
		}})
	}
	return usable
}

// retainClaims gives each Pod's claims the owner with which they are to be deleted.
func (s statefulSet) retainClaims(p *planner) {
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	policy := cmp.Or(s.Spec.PersistentVolumeClaimRetentionPolicy, &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	for _, pod := range s.pods {
		var owner client.Object
		var uid types.UID
		if policy.WhenScaled == deletes && s.surplus(pod) {
			owner, uid = pod, pod.UID
		} else if policy.WhenDeleted == deletes {
			owner, uid = s.StatefulSet, s.UID
		}
		for _, t := range s.Spec.VolumeClaimTemplates {
			claim := get[*corev1.PersistentVolumeClaim](p, s.Namespace, t.Name+"-"+pod.Name)
			if claim == nil {
				continue
			}
			if now := controllerOf(claim).UID; now != uid && (now == "" || now == pod.UID || now == s.UID) {
				p.confirm(p.Subject)
				update(p, claim, func(c *corev1.PersistentVolumeClaim) { setController(c, owner) })
			}
		}
	}
}

func (s statefulSet) count(p *planner) {
	at := func(revision string) int32 {
		return count(s.pods, func(pod *corev1.Pod) bool { return !deleting(pod) && revisionOf(pod) == revision })
	}
	old, available, updated := s.Status, count(s.pods, ready), at(s.history.name)
	if s.rolls() && min(available, updated) >= *s.Spec.Replicas {
		old.CurrentRevision = s.history.name
	}
	s.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation, Replicas: int32(len(s.pods)), ReadyReplicas: available, AvailableReplicas: available,
		CurrentRevision: old.CurrentRevision, CurrentReplicas: at(old.CurrentRevision), UpdateRevision: s.history.name, UpdatedReplicas: updated,
		CollisionCount: new(int32(0)),
	}
	if message, failing := p.failure(); failing {
		s.Status.Conditions = keepTimes(old.Conditions, []appsv1.StatefulSetCondition{
			{Type: replicaFailure, Status: corev1.ConditionTrue, Reason: failedCreate, Message: message, LastTransitionTime: metav1.Now()},
		})
	}
}
