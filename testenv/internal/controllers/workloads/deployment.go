package workloads

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	historyAnnotation  = revisionAnnotation + "-history"
	hashLabel          = appsv1.DefaultDeploymentUniqueLabelKey
)

// deployment is one with its ReplicaSets.
type deployment struct {
	*appsv1.Deployment
	// current has the present template, and may be nil. The others are old, the oldest first.
	current            *appsv1.ReplicaSet
	old                []*appsv1.ReplicaSet
	replicas           int32
	surge, unavailable int32
}

func (p *planner) deployment(subject *appsv1.Deployment) {
	d := deployment{Deployment: subject, replicas: *subject.Spec.Replicas}
	p.limit("replicas", d.replicas)
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		d.surge = min(scaled(rolling.MaxSurge, d.replicas, true), maxPods)
		if d.unavailable = scaled(rolling.MaxUnavailable, d.replicas, false); d.surge == 0 {
			d.unavailable = max(1, d.unavailable)
		}
		d.unavailable = min(d.unavailable, d.replicas)
	}
	sets := owned(p, selects[*appsv1.ReplicaSet](d.Spec.Selector))
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int { return revisionNumber(a) - revisionNumber(b) })
	d.old = slices.Clone(sets)
	if i := slices.IndexFunc(sets, d.hasTemplate); i >= 0 {
		d.current, d.old = sets[i], slices.Delete(d.old, i, i+1)
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, revisionAnnotation, d.current.Annotations[revisionAnnotation])
	}
	switch {
	case !p.mayAct():
	case d.Spec.Paused:
		if running := filter(sets, hasReplicas); len(running) == 1 {
			d.resize(p, running[0], d.replicas)
		} else if len(running) == 0 && len(sets) > 0 {
			d.resize(p, cmp.Or(d.current, sets[len(sets)-1]), d.replicas)
		}
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		d.recreate(p)
	default:
		d.roll(p, sets)
	}
	if complete := d.count(p, sets); complete && p.mayAct() {
		truncate(p, d.old, d.Spec.RevisionHistoryLimit)
	}
}

func revisionNumber(set *appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(set.Annotations[revisionAnnotation]) // none counts as 0
	return n
}

func hasReplicas(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas > 0 }

func available(set *appsv1.ReplicaSet) int32 {
	return min(*set.Spec.Replicas, set.Status.AvailableReplicas)
}

func (d deployment) hasTemplate(set *appsv1.ReplicaSet) bool {
	a, b := d.Spec.Template.DeepCopy(), set.Spec.Template.DeepCopy()
	delete(a.Labels, hashLabel)
	delete(b.Labels, hashLabel)
	return equality.Semantic.DeepEqual(a, b)
}

// recreate starts the new Pods once the old ones are gone.
func (d deployment) recreate(p *planner) {
	gone := true
	for _, set := range d.old {
		d.resize(p, set, 0)
		pods := find[*corev1.Pod](p, byController, string(set.UID))
		gone = gone && !hasReplicas(set) && int(count(pods, finished)) == len(pods)
	}
	if gone {
		d.resize(p, d.current, d.replicas)
	}
}

// roll adds new Pods as far as the surge allows, or else removes the old ones that can be spared.
func (d deployment) roll(p *planner, sets []*appsv1.ReplicaSet) {
	var total, size, spare int32
	for _, set := range sets {
		total += *set.Spec.Replicas
	}
	if spare = total - (d.replicas - d.unavailable); d.current != nil {
		size = *d.current.Spec.Replicas
		spare -= size - available(d.current)
	}
	d.resize(p, d.current, min(d.replicas, size+max(0, d.replicas+d.surge-total)))
	if !p.mayAct() || d.current == nil {
		return
	}
	sizes := make([]int32, len(d.old))
	shrink := func(i int, by int32) {
		by = max(0, min(by, spare))
		sizes[i], spare = sizes[i]-by, spare-by
	}
	for i, set := range d.old {
		sizes[i] = *set.Spec.Replicas
		shrink(i, sizes[i]-available(set))
	}
	for i, set := range d.old {
		shrink(i, sizes[i])
		d.resize(p, set, sizes[i])
	}
}

// resize creates the current ReplicaSet if set is nil.
func (d deployment) resize(p *planner, set *appsv1.ReplicaSet, size int32) {
	revision := 1
	if len(d.old) > 0 {
		revision += revisionNumber(d.old[len(d.old)-1])
	}
	change := func(next *appsv1.ReplicaSet) {
		if set == d.current {
			copied := maps.Clone(d.Annotations)
			delete(copied, corev1.LastAppliedConfigAnnotation)
			had := revisionNumber(next)
			next.Annotations = labels.Merge(next.Annotations, copied)
			next.Annotations[revisionAnnotation] = strconv.Itoa(max(revision, had))
			if 0 < had && had < revision { // a roll-back
				next.Annotations[historyAnnotation] = strings.TrimPrefix(fmt.Sprint(next.Annotations[historyAnnotation], ",", had), ",")
			}
			next.Spec.MinReadySeconds = d.Spec.MinReadySeconds
		}
		if set == d.current || *next.Spec.Replicas != size {
			next.Annotations = labels.Merge(next.Annotations, labels.Set{
				"deployment.kubernetes.io/desired-replicas": fmt.Sprint(d.replicas), "deployment.kubernetes.io/max-replicas": fmt.Sprint(d.replicas + d.surge),
			})
		}
		next.Spec.Replicas = &size
	}
	if set != nil {
		update(p, set, change)
		return
	}
	spec := d.Spec.DeepCopy()
	_, hash := revisionData(&spec.Template)
	spec.Template.Labels = labels.Merge(spec.Template.Labels, labels.Set{hashLabel: hash})
	spec.Selector.MatchLabels = labels.Merge(spec.Selector.MatchLabels, labels.Set{hashLabel: hash})
	created := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: fmt.Sprintf("%.242s-%s", d.Name, hash), Labels: spec.Template.Labels},
		Spec:       appsv1.ReplicaSetSpec{Selector: spec.Selector, Template: spec.Template},
	}
	change(created)
	setController(created, d.Deployment)
	p.create(created)
}

func (d deployment) count(p *planner, sets []*appsv1.ReplicaSet) (complete bool) {
	status, name := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}, ""
	failure, failing := p.failure()
	for _, set := range sets {
		status.Replicas += set.Status.Replicas
		status.ReadyReplicas += set.Status.ReadyReplicas
		status.AvailableReplicas += set.Status.AvailableReplicas
		status.UnavailableReplicas += *set.Spec.Replicas - available(set)
		if len(set.Status.Conditions) > 0 {
			failure, failing = set.Status.Conditions[0].Message, true
		}
	}
	if d.current != nil {
		status.UpdatedReplicas, name = d.current.Status.Replicas, d.current.Name
	}
	add := func(kind appsv1.DeploymentConditionType, is corev1.ConditionStatus, reason, message string) {
		status.Conditions = append(status.Conditions, appsv1.DeploymentCondition{
			Type: kind, Status: is, Reason: reason, Message: message, LastUpdateTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	if status.AvailableReplicas >= d.replicas-d.unavailable {
		add(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		add(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	onlyNew := d.current != nil && status.Replicas == status.UpdatedReplicas
	complete = onlyNew && status.Replicas == d.replicas && status.AvailableReplicas == d.replicas
	done := fmt.Sprintf("ReplicaSet %q has successfully progressed.", name)
	wasDone := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Message == done })
	switch setting, _ := p.setting(d.Deployment); {
	case d.Spec.Paused:
		add(appsv1.DeploymentProgressing, corev1.ConditionUnknown, "DeploymentPaused", "Deployment is paused")
	case !complete && setting == Failed:
		add(appsv1.DeploymentProgressing, corev1.ConditionFalse, "ProgressDeadlineExceeded", fmt.Sprintf("ReplicaSet %q has timed out progressing.", name))
	case complete || onlyNew && wasDone: // Scaling is no roll-out.
		add(appsv1.DeploymentProgressing, corev1.ConditionTrue, "NewReplicaSetAvailable", done)
	default:
		add(appsv1.DeploymentProgressing, corev1.ConditionTrue, "ReplicaSetUpdated", fmt.Sprintf("ReplicaSet %q is progressing.", name))
	}
	if failing {
		add(replicaFailure, corev1.ConditionTrue, failedCreate, failure)
	}
	status.Conditions = keepTimes(d.Status.Conditions, status.Conditions)
	d.Status = status
	return complete
}
