package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// job is one that has not finished.
type job struct{ *batchv1.Job }

func (p *planner) job(subject *batchv1.Job) {
	j, spec, status := job{subject}, &subject.Spec, &subject.Status
	if j.is(batchv1.JobComplete) || j.is(batchv1.JobFailed) || ptr.Deref(spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName {
		return
	}
	p.limit("completions", ptr.Deref(spec.Completions, 0))
	p.limit("parallelism", *spec.Parallelism)
	pods := owned(p, selects[*corev1.Pod](spec.Selector))
	running := filter(pods, active)
	j.count(pods)
	if message, failing := p.failure(); failing {
		j.set(replicaFailure, true, failedCreate, message)
	} else {
		j.unset(replicaFailure)
	}
	if !p.mayAct() {
		return
	}
	if j.is(batchv1.JobSuspended) && !ptr.Deref(spec.Suspend, false) {
		j.set(batchv1.JobSuspended, false, "JobResumed", "Job resumed")
	}
	const exceeded = "Job has reached the specified backoff limit"
	wanted := min(*spec.Parallelism, ptr.Deref(spec.Completions, maxPods)-status.Succeeded)
	if spec.Completions == nil && status.Succeeded > 0 { // The work is done, and the others may finish.
		wanted = min(wanted, status.Active)
	}
	switch {
	case j.is(batchv1.JobFailureTarget):
		if wanted = 0; len(running) == 0 {
			j.set(batchv1.JobFailed, true, batchv1.JobReasonBackoffLimitExceeded, exceeded)
		}
	// No time passes between restarts, so a Pod that keeps crashing uses them all up.
	case status.Failed > min(*spec.BackoffLimit, maxPods) || slices.ContainsFunc(running, crashing):
		j.set(batchv1.JobFailureTarget, true, batchv1.JobReasonBackoffLimitExceeded, exceeded)
		status.Failed += status.Active
		return // This is stored before the Pods that show it are deleted.
	case status.Succeeded >= ptr.Deref(spec.Completions, 1) && len(running) == 0:
		const reached = "Reached expected number of succeeded pods"
		if !p.world.opts.Before131 {
			j.set(batchv1.JobSuccessCriteriaMet, true, batchv1.JobReasonCompletionsReached, reached)
		}
		j.set(batchv1.JobComplete, true, batchv1.JobReasonCompletionsReached, reached)
		status.CompletionTime = new(metav1.Now())
	case ptr.Deref(spec.Suspend, false):
		wanted = 0
		j.set(batchv1.JobSuspended, true, "JobSuspended", "Job suspended")
	}
	taken := indexes(filter(pods, func(pod *corev1.Pod) bool { return active(pod) || hasSucceeded(pod) }))
	index := -1
	p.keep(running, max(0, wanted), func() *corev1.Pod {
		for index++; slices.Contains(taken, index); {
			index++
		}
		return j.newPod(p, strconv.Itoa(index))
	})
}

func hasSucceeded(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }

func (j job) indexed() bool { return ptr.Deref(j.Spec.CompletionMode, "") == batchv1.IndexedCompletion }

// count never lowers the number of finished Pods, as the server would refuse that.
func (j job) count(pods []*corev1.Pod) {
	status := &j.Status
	if !ptr.Deref(j.Spec.Suspend, false) || ptr.Deref(j.Spec.Completions, 1) == 0 {
		status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	}
	status.Active, status.Ready = count(pods, active), new(count(pods, ready))
	status.Terminating, status.UncountedTerminatedPods = new(int32(0)), &batchv1.UncountedTerminatedPods{}
	status.Succeeded = max(status.Succeeded, count(pods, hasSucceeded))
	status.Failed = max(status.Failed, count(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed && !deleting(pod) }))
	if j.indexed() {
		status.CompletedIndexes = intervals(indexes(filter(pods, hasSucceeded)))
	}
}

func (j job) is(kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

func (j job) set(kind batchv1.JobConditionType, is bool, reason, message string) {
	next := batchv1.JobCondition{Type: kind, Status: conditionStatus(is), Reason: reason, Message: message, LastProbeTime: metav1.Now(), LastTransitionTime: metav1.Now()}
	old := j.Status.Conditions
	j.unset(kind)
	j.Status.Conditions = keepTimes(old, append(j.Status.Conditions, next))
}

func (j job) unset(kind batchv1.JobConditionType) {
	j.Status.Conditions = filter(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type != kind })
}

func (j job) newPod(p *planner, index string) *corev1.Pod {
	if !j.indexed() {
		return p.newPod(&j.Spec.Template, nil)
	}
	pod := p.newPod(&j.Spec.Template, labels.Set{batchv1.JobCompletionIndexAnnotation: index})
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
	pod.GenerateName, pod.Spec.Hostname = j.Name+"-"+index+"-", j.Name+"-"+index
	return pod
}

// indexes returns the Pods' completion indexes, sorted.
func indexes(pods []*corev1.Pod) (all []int) {
	for _, pod := range pods {
		if n, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation]); err == nil {
			all = append(all, n)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// intervals writes sorted numbers like "0-2,5".
func intervals(numbers []int) string {
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		part := strconv.Itoa(numbers[first])
		if last > first {
			part = fmt.Sprintf("%s-%d", part, numbers[last])
		}
		parts, first = append(parts, part), last+1
	}
	return strings.Join(parts, ",")
}
