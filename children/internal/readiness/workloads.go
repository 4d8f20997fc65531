package readiness

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// replicas are the counts of a workload's Pods.
type replicas struct {
	observed                        int64 // the generation that was counted
	wanted, all, updated, available int32
	// mayBeOld is how many Pods the strategy leaves at an earlier template.
	mayBeOld int32
}

func (n replicas) judge(obj metav1.Object) Result {
	var r Result
	switch {
	case n.observed != obj.GetGeneration():
		r = unseen(obj)
	case n.available < n.wanted:
		r = waiting("%d of %d Pods are available", n.available, n.wanted)
	case n.updated < n.wanted-n.mayBeOld:
		r = waiting("%d of %d Pods are updated", n.updated, n.wanted-n.mayBeOld)
	case n.all > n.wanted:
		r = waiting("it has %d Pods, and wants %d", n.all, n.wanted)
	default:
		r.Ready = true
	}
	r.OldPods = !r.Ready || n.updated < n.all
	return r
}

func deployment(d *appsv1.Deployment) Result {
	s := &d.Status
	r := replicas{
		observed: s.ObservedGeneration, wanted: ptr.Deref(d.Spec.Replicas, 1), all: s.Replicas, updated: s.UpdatedReplicas, available: s.AvailableReplicas,
	}.judge(d)
	if r.Ready || s.ObservedGeneration != d.Generation {
		return r
	}
	if d.Spec.Paused {
		r.Message += ", and it is paused"
	}
	for _, c := range s.Conditions {
		switch {
		case c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded":
			r.Stalled, r.Message = true, r.Message+", and its progress deadline has passed"
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue:
			r.Message += " (" + c.Reason + ")"
		}
	}
	return r
}

func statefulSet(set *appsv1.StatefulSet) Result {
	s, strategy := &set.Status, set.Spec.UpdateStrategy
	n := replicas{observed: s.ObservedGeneration, wanted: ptr.Deref(set.Spec.Replicas, 1), all: s.Replicas, updated: s.UpdatedReplicas, available: s.ReadyReplicas}
	if set.Spec.MinReadySeconds > 0 {
		n.available = s.AvailableReplicas
	}
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		n.mayBeOld = n.wanted
	} else if strategy.RollingUpdate != nil {
		n.mayBeOld = ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	// After a roll-back the Pods below the partition count as updated, and would hide those above it.
	if s.UpdateRevision != "" && s.UpdateRevision == s.CurrentRevision && n.mayBeOld < n.wanted {
		n.mayBeOld = 0
	}
	return n.judge(set)
}

func daemonSet(set *appsv1.DaemonSet) Result {
	s := &set.Status
	n := replicas{
		observed: s.ObservedGeneration, wanted: s.DesiredNumberScheduled, all: s.CurrentNumberScheduled, updated: s.UpdatedNumberScheduled, available: s.NumberAvailable,
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		n.mayBeOld = n.wanted
	}
	return n.judge(set)
}

// replicaSet counts all Pods as updated, since its status does not tell them apart.
func replicaSet(set *appsv1.ReplicaSet) Result {
	s := &set.Status
	return replicas{observed: s.ObservedGeneration, wanted: ptr.Deref(set.Spec.Replicas, 1), all: s.Replicas, updated: s.Replicas, available: s.AvailableReplicas}.judge(set)
}

func replicationController(rc *corev1.ReplicationController) Result {
	s := &rc.Status
	return replicas{observed: s.ObservedGeneration, wanted: ptr.Deref(rc.Spec.Replicas, 1), all: s.Replicas, updated: s.Replicas, available: s.AvailableReplicas}.judge(rc)
}

// job is ready only with its result, which a later stage needs.
func job(j *batchv1.Job) Result {
	for _, c := range j.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Result{Ready: true}
		case c.Type == batchv1.JobFailed, c.Type == batchv1.JobFailureTarget:
			return stalled("it has failed (%s)", cmp.Or(c.Reason, string(c.Type)))
		}
	}
	if ptr.Deref(j.Spec.Suspend, false) {
		return waiting("it is suspended")
	}
	return waiting("it has yet to complete")
}

func cronJob(c *batchv1.CronJob) Result {
	return Result{Ready: true, OldPods: len(c.Status.Active) > 0}
}

// pod gives reasons and no messages, which may hold a container's output.
func pod(p *corev1.Pod) Result {
	switch s := &p.Status; {
	case s.Phase == corev1.PodSucceeded:
		return Result{Ready: true}
	case s.Phase == corev1.PodFailed:
		return stalled("it has failed (%s)", cmp.Or(s.Reason, "a container ended with an error"))
	case s.ObservedGeneration != 0 && s.ObservedGeneration < p.Generation:
		return unseen(p)
	}
	for _, c := range p.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			return Result{Ready: true}
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse: // a node may be added
			return waiting("it has no node (%s)", c.Reason)
		}
	}
	r := waiting("it is not ready")
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		switch w := c.State.Waiting; {
		case w == nil || w.Reason == "PodInitializing":
		case w.Reason == "CrashLoopBackOff" || w.Reason == "InvalidImageName":
			return stalled("container %s does not run (%s)", c.Name, w.Reason)
		default:
			r = waiting("container %s does not run (%s)", c.Name, w.Reason)
		}
	}
	return r
}
