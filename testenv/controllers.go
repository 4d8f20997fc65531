package testenv

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers/workloads"
)

// Controllers is a set of stand-ins for a cluster's own controllers. Join
// several with |. They act on watch events, with no delay, on either server.
type Controllers uint

const (
	// GarbageCollection deletes the objects whose owners are gone, and finishes
	// foreground and orphaning deletions.
	GarbageCollection Controllers = 1 << iota
	// NamespaceDeletion deletes what a terminating namespace holds, and then
	// the namespace.
	NamespaceDeletion
	// Rollouts gives each Deployment, StatefulSet, DaemonSet, ReplicaSet and Job
	// its Pods, at most 1,000, and deletes them with it. Each Pod gets a loopback
	// address and becomes ready, or succeeds, unless [Server.SetRollout] says
	// otherwise. Workloads and disruption budgets count their status from the Pods.
	Rollouts
	// Volumes binds each PersistentVolumeClaim, at once or with its first
	// consumer, and grows it if its StorageClass allows that. A Pod waits for its claims.
	Volumes
	// LoadBalancers gives each Service of that type a loopback address.
	LoadBalancers

	// AllControllers is the default.
	AllControllers = GarbageCollection | NamespaceDeletion | Rollouts | Volumes | LoadBalancers
	// NoControllers leaves a server that only stores objects, as envtest's does.
	NoControllers Controllers = 1 << 15
)

func (c Controllers) options() controllers.Options {
	return controllers.Options{
		GarbageCollection: c&GarbageCollection != 0, NamespaceDeletion: c&NamespaceDeletion != 0,
		Options: workloads.Options{Workloads: c&Rollouts != 0, Pods: c&Rollouts != 0, Claims: c&Volumes != 0, LoadBalancers: c&LoadBalancers != 0},
	}
}

// Rollout is what becomes of a Pod, of a workload's Pods, of a claim or of a load balancer.
type Rollout int

const (
	// RolloutComplete makes a Pod ready, or lets it succeed unless its
	// restartPolicy is Always. It is the default.
	RolloutComplete = Rollout(workloads.Complete)
	// RolloutHeld lets a new Pod run, but not get ready or finish. A claim is not
	// bound and does not grow, and a load balancer gets no address. What is ready stays so.
	RolloutHeld = Rollout(workloads.Held)
	// RolloutFailed ends one Pod in the phase Failed, and spares its replacement.
	// For a workload it is RolloutCrashing, and a Deployment also exceeds its progress deadline.
	RolloutFailed = Rollout(workloads.Failed)
	// RolloutCrashing puts a Pod in CrashLoopBackOff, also one that was ready, or
	// fails it if its restartPolicy is Never. A Job uses up its retries and fails.
	RolloutCrashing = Rollout(workloads.Crashing)
)

// SetRollout decides what becomes of a workload, Pod, PersistentVolumeClaim or
// Service from now on, and returns once the cluster shows that. Only the kind,
// namespace and name of obj count, so it need not exist yet. With no name it
// stands for all of that kind and namespace that have no setting of their own. A
// Pod's own setting comes before its workload's. It fails if a workload in that
// namespace is too large, or the server refuses a write that is needed there.
func (s *Server) SetRollout(ctx context.Context, obj client.Object, end Rollout) error {
	gvk, err := s.builtin.GroupVersionKindFor(obj)
	var needs Controllers
	switch gvk.GroupKind().String() {
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch", "Pod":
		needs = Rollouts
	case "PersistentVolumeClaim":
		needs = Volumes
	case "Service":
		needs = LoadBalancers
	}
	switch {
	case err != nil || needs == 0 || obj.GetNamespace() == "":
		err = fmt.Errorf("%T %s is no Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, Pod, PersistentVolumeClaim or Service in a namespace",
			obj, client.ObjectKeyFromObject(obj))
	case s.opts.Controllers&needs == 0:
		err = fmt.Errorf("Options.Controllers leaves out the controller of a %s", gvk.Kind)
	case end < RolloutComplete || end > RolloutCrashing:
		err = fmt.Errorf("%d is none of the Rollout constants", end)
	case needs != Rollouts && end > RolloutHeld:
		err = fmt.Errorf("a %s can only be held or complete", gvk.Kind)
	default:
		err = s.controllers.Set(ctx, workloads.Key{Kind: gvk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}, workloads.Setting(end))
	}
	if err != nil {
		return fmt.Errorf("set a roll-out: %w", err)
	}
	return nil
}

// Settle returns once the controllers have done all that follows from the
// writes made before the call, so that a test can assert what they left alone.
// It does not wait for others' finalizers. A workload that is too large, or
// whose Pods are refused, is at rest with the condition ReplicaFailure, so it
// fails no other test. Settle fails if the server refuses to let garbage be
// collected, or a namespace be emptied. Without controllers it returns at once,
// and it costs one request if nothing was written since the last call.
func (s *Server) Settle(ctx context.Context) error {
	if s.controllers == nil {
		return nil
	}
	if err := s.controllers.Settle(ctx); err != nil {
		return fmt.Errorf("wait for the controllers: %w", err)
	}
	return nil
}
