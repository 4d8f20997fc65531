package testenv

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers"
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
	// Rollouts reports each Deployment, StatefulSet, DaemonSet and ReplicaSet
	// as ready and each Job as complete, unless [Server.SetRollout] says
	// otherwise. It writes their status, and creates no Pods.
	Rollouts

	// AllControllers is the default.
	AllControllers = GarbageCollection | NamespaceDeletion | Rollouts
	// NoControllers leaves a server that only stores objects, as envtest's does.
	NoControllers Controllers = 1 << 15
)

// Rollout is how the roll-outs of a workload end.
type Rollout int

const (
	// RolloutComplete makes all replicas ready, and completes a Job. It is the default.
	RolloutComplete = Rollout(controllers.Complete)
	// RolloutHeld observes each new generation, but none of its replicas gets
	// ready, and a Job stays active. A roll-out that is complete stays so.
	RolloutHeld = Rollout(controllers.Held)
	// RolloutFailed makes no replica ready, also after a complete roll-out. A
	// Deployment exceeds its progress deadline, and an unfinished Job fails.
	RolloutFailed = Rollout(controllers.Failed)
)

// SetRollout decides how the roll-outs of a workload end from now on, and
// returns once its status shows that. Only the kind, namespace and name of
// workload count, so it need not exist yet. With no name it stands for the
// workloads of that kind and namespace that have no setting of their own.
func (s *Server) SetRollout(ctx context.Context, workload client.Object, end Rollout) error {
	if s.opts.Controllers&Rollouts == 0 {
		return errors.New("set a roll-out: add testenv.Rollouts to Options.Controllers")
	}
	if end < RolloutComplete || end > RolloutFailed {
		return fmt.Errorf("set a roll-out: %d is none of the Rollout constants", end)
	}
	if err := s.controllers.SetRollout(ctx, workload, controllers.Rollout(end)); err != nil {
		return fmt.Errorf("set a roll-out: %w", err)
	}
	return nil
}

// Settle returns once the controllers have done all that follows from the
// writes made before the call, so that a test can assert what they left alone.
// It does not wait for others' finalizers. It fails if the server refuses a
// controller's request. Without controllers it returns at once, and it costs one
// request if nothing was written since the last call.
func (s *Server) Settle(ctx context.Context) error {
	if s.controllers == nil {
		return nil
	}
	if err := s.controllers.Settle(ctx); err != nil {
		return fmt.Errorf("wait for the controllers: %w", err)
	}
	return nil
}
