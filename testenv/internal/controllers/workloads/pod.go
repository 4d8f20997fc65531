package workloads

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Node is the name of the node that runs every Pod.
const Node = "testenv"

const crashLoop = "CrashLoopBackOff"

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func active(pod *corev1.Pod) bool { return !finished(pod) && !deleting(pod) }

func ready(pod *corev1.Pod) bool { return active(pod) && hasCondition(pod, corev1.PodReady) }

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

func crashing(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == crashLoop
	})
}

func claimsOf(pod *corev1.Pod) (names []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

// pod is the scheduler and the kubelet.
func (p *planner) pod(pod *corev1.Pod) {
	switch {
	case deleting(pod) && len(pod.Finalizers) > 0 && pod.Status.Phase == corev1.PodRunning: // It stays to be seen.
		end := failed // Its work was cut short.
		if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !crashing(pod) {
			end = succeeded
		}
		run(pod, end, p.world.address(p.Subject))
	case ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0:
		p.write(DeleteNow, pod)
	case !active(pod) || len(pod.Spec.SchedulingGates) > 0:
	case pod.Spec.NodeName == "":
		p.schedule(pod)
	default:
		run(pod, p.stateOf(pod), p.world.address(p.Subject))
	}
}

func (p *planner) schedule(pod *corev1.Pod) {
	for _, name := range claimsOf(pod) {
		claim := get[*corev1.PersistentVolumeClaim](p, pod.Namespace, name)
		if p.world.opts.Claims && (claim == nil || deleting(claim) || claim.Status.Phase != corev1.ClaimBound) {
			setConditions(pod, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
				Message: fmt.Sprintf("persistentvolumeclaim %q is not bound", name),
			})
			return
		}
	}
	p.write(Bind, pod)
}

// state is that of all of a Pod's containers.
type state int

const (
	starting state = iota
	serving
	restarting
	succeeded
	failed
)

func (p *planner) stateOf(pod *corev1.Pod) state {
	switch setting, own := p.setting(pod); {
	case setting == Complete && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return succeeded
	case setting == Complete, setting == Held && hasCondition(pod, corev1.ContainersReady):
		return serving
	case setting == Held:
		return starting
	case setting == Failed && own, pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return failed
	}
	return restarting
}

// run gives a Pod the status of that state.
func run(pod *corev1.Pod, s state, address string) {
	status, reason := &pod.Status, "ContainersNotReady"
	switch status.Phase = corev1.PodRunning; s {
	case succeeded:
		status.Phase, reason = corev1.PodSucceeded, "PodCompleted"
	case failed:
		status.Phase, reason = corev1.PodFailed, "PodFailed"
	}
	status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	status.HostIP, status.HostIPs = "127.0.0.1", []corev1.HostIP{{IP: "127.0.0.1"}}
	status.PodIP, status.PodIPs = address, []corev1.PodIP{{IP: address}}
	status.ContainerStatuses = containerStatuses(pod.Spec.Containers, status.ContainerStatuses, func(corev1.Container) state { return s })
	status.InitContainerStatuses = containerStatuses(pod.Spec.InitContainers, status.InitContainerStatuses, func(c corev1.Container) state {
		if ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways && !finished(pod) { // a sidecar
			return serving
		}
		return succeeded
	})
	containers := corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}
	if s != serving {
		containers.Status, containers.Reason = corev1.ConditionFalse, reason
	}
	whole := corev1.PodCondition{Type: corev1.PodReady, Status: containers.Status, Reason: containers.Reason}
	if s == serving && slices.ContainsFunc(pod.Spec.ReadinessGates, func(g corev1.PodReadinessGate) bool { return !hasCondition(pod, g.ConditionType) }) {
		whole.Status, whole.Reason = corev1.ConditionFalse, "ReadinessGatesNotReady"
	}
	setConditions(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
		corev1.PodCondition{Type: corev1.PodInitialized, Status: corev1.ConditionTrue}, containers, whole)
}

// setConditions leaves the conditions of other types.
func setConditions(pod *corev1.Pod, conditions ...corev1.PodCondition) {
	for _, c := range conditions {
		c.LastTransitionTime = metav1.Now()
		i := slices.IndexFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
		if i < 0 {
			pod.Status.Conditions = append(pod.Status.Conditions, c)
		} else if old := &pod.Status.Conditions[i]; old.Status != c.Status || old.Reason != c.Reason || old.Message != c.Message {
			*old = c
		}
	}
}

func containerStatuses(containers []corev1.Container, old []corev1.ContainerStatus, stateOf func(corev1.Container) state) (next []corev1.ContainerStatus) {
	now := metav1.Now()
	failure := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", StartedAt: now, FinishedAt: now}
	for i, c := range containers {
		s := stateOf(c)
		status := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: s == serving, Started: new(s == serving || s == starting)}
		if i < len(old) {
			status.RestartCount, status.LastTerminationState = old[i].RestartCount, old[i].LastTerminationState
		}
		switch s {
		case starting, serving:
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
		case restarting:
			status.State.Waiting, status.LastTerminationState.Terminated = &corev1.ContainerStateWaiting{Reason: crashLoop}, failure
			if i >= len(old) || old[i].State.Waiting == nil {
				status.RestartCount++
			}
		case succeeded:
			status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
		case failed:
			status.State.Terminated = failure
		}
		next = append(next, status)
	}
	return keepTimes(old, next)
}
