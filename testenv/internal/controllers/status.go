package controllers

import (
	"fmt"
	"hash/crc32"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rolledOut returns a copy of workload with the status of a roll-out in that state.
func rolledOut(workload client.Object, state Rollout, server *version.Version) client.Object {
	ready := func(wanted int32) int32 {
		if state == Complete {
			return wanted
		}
		return 0
	}
	workload = workload.DeepCopyObject().(client.Object)
	switch w := workload.(type) {
	case *appsv1.Deployment:
		n := ptr.Deref(w.Spec.Replicas, 1)
		w.Status = appsv1.DeploymentStatus{
			ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n,
			ReadyReplicas: ready(n), AvailableReplicas: ready(n), UnavailableReplicas: n - ready(n),
			Conditions: deploymentConditions(w.Status.Conditions, state),
		}
	case *appsv1.ReplicaSet:
		n := ptr.Deref(w.Spec.Replicas, 1)
		w.Status = appsv1.ReplicaSetStatus{
			ObservedGeneration: w.Generation, Replicas: n, FullyLabeledReplicas: n, ReadyReplicas: ready(n), AvailableReplicas: ready(n),
		}
	case *appsv1.StatefulSet:
		n := ptr.Deref(w.Spec.Replicas, 1)
		current, update := w.Status.CurrentRevision, fmt.Sprintf("%s-%08x", w.Name, crc32.ChecksumIEEE([]byte(w.Spec.Template.String())))
		if state == Complete || current == "" {
			current = update
		}
		w.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: ready(n), AvailableReplicas: ready(n),
			CurrentRevision: current, UpdateRevision: update,
		}
		if current == update {
			w.Status.CurrentReplicas = n
		}
	case *appsv1.DaemonSet: // as on a cluster of one node
		w.Status = appsv1.DaemonSetStatus{
			ObservedGeneration: w.Generation, DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1,
			NumberReady: ready(1), NumberAvailable: ready(1), NumberUnavailable: 1 - ready(1),
		}
	case *batchv1.Job:
		runJob(w, state, server)
	}
	return workload
}

func deploymentConditions(old []appsv1.DeploymentCondition, state Rollout) []appsv1.DeploymentCondition {
	condition := func(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason string) appsv1.DeploymentCondition {
		for _, c := range old {
			if c.Type == kind && c.Status == status && c.Reason == reason {
				return c
			}
		}
		now := metav1.Now()
		return appsv1.DeploymentCondition{Type: kind, Status: status, Reason: reason, LastUpdateTime: now, LastTransitionTime: now}
	}
	available := condition(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable")
	progressing := condition(appsv1.DeploymentProgressing, corev1.ConditionTrue, "ReplicaSetUpdated")
	switch state {
	case Complete:
		available = condition(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable")
		progressing = condition(appsv1.DeploymentProgressing, corev1.ConditionTrue, "NewReplicaSetAvailable")
	case Failed:
		progressing = condition(appsv1.DeploymentProgressing, corev1.ConditionFalse, "ProgressDeadlineExceeded")
	}
	return []appsv1.DeploymentCondition{available, progressing}
}

// runJob leaves a suspended or finished Job as it is.
func runJob(job *batchv1.Job, state Rollout, server *version.Version) {
	if ptr.Deref(job.Spec.Suspend, false) || len(job.Status.Conditions) > 0 {
		return
	}
	now := metav1.Now()
	conditions := func(reason string, kinds ...batchv1.JobConditionType) (all []batchv1.JobCondition) {
		for _, kind := range kinds {
			all = append(all, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastProbeTime: now, LastTransitionTime: now})
		}
		return all
	}
	job.Status = batchv1.JobStatus{StartTime: new(ptr.Deref(job.Status.StartTime, now))}
	switch state {
	case Held:
		job.Status.Active = 1
	case Complete:
		job.Status.Succeeded, job.Status.CompletionTime = ptr.Deref(job.Spec.Completions, 1), &now
		job.Status.Conditions = conditions(batchv1.JobReasonCompletionsReached, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
		if server.LessThan(version.MajorMinor(1, 31)) { // it refuses the first, which later ones require
			job.Status.Conditions = job.Status.Conditions[1:]
		}
	case Failed:
		job.Status.Failed = 1
		job.Status.Conditions = conditions(batchv1.JobReasonBackoffLimitExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)
	}
}
