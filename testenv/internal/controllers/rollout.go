package controllers

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Rollout is how the roll-outs of a workload end.
type Rollout int

// The ends of a roll-out.
const (
	Complete Rollout = iota
	Held
	Failed
)

// rolloutStates holds what tests have asked for. A key without a name stands
// for its whole namespace.
type rolloutStates map[workloadKey]Rollout

type workloadKey struct {
	kind            schema.GroupKind
	namespace, name string
}

func (r rolloutStates) of(o object) Rollout {
	if state, ok := r[workloadKey{o.kind.GroupKind, o.Namespace, o.Name}]; ok {
		return state
	}
	return r[workloadKey{o.kind.GroupKind, o.Namespace, ""}]
}

// SetRollout decides the roll-outs of a workload, which need not exist yet.
func (m *Manager) SetRollout(ctx context.Context, workload client.Object, state Rollout) error {
	gvk, err := m.cluster.typed.GroupVersionKindFor(workload)
	if err != nil || newWorkload(gvk.GroupKind()) == nil || workload.GetNamespace() == "" {
		return fmt.Errorf("%T %s is no Deployment, StatefulSet, DaemonSet, ReplicaSet or Job in a namespace", workload, client.ObjectKeyFromObject(workload))
	}
	m.mu.Lock()
	m.rollouts[workloadKey{gvk.GroupKind(), workload.GetNamespace(), workload.GetName()}] = state
	clear(m.done)
	m.settledAt = ""
	m.mu.Unlock()
	return m.Settle(ctx)
}

// newWorkload returns an empty object of a kind that is rolled out, or else nil.
func newWorkload(kind schema.GroupKind) client.Object {
	switch kind.String() {
	case "Deployment.apps":
		return &appsv1.Deployment{}
	case "StatefulSet.apps":
		return &appsv1.StatefulSet{}
	case "DaemonSet.apps":
		return &appsv1.DaemonSet{}
	case "ReplicaSet.apps":
		return &appsv1.ReplicaSet{}
	case "Job.batch":
		return &batchv1.Job{}
	}
	return nil
}

// planRollouts gives each workload the status that its Pods would earn it.
func planRollouts(s snapshot, states rolloutStates) []action {
	var actions []action
	for _, o := range s.objects {
		if o.kind.crd != "" || o.deleting() {
			continue
		}
		if live, state := newWorkload(o.kind.GroupKind), states.of(o); live != nil {
			actions = append(actions, action{object: o, once: true, do: func(ctx context.Context, c *cluster) error {
				if err := c.typed.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, live); err != nil {
					return err
				}
				next := rolledOut(live, state, c.version)
				if equality.Semantic.DeepEqual(live, next) || state == Held && equality.Semantic.DeepEqual(live, rolledOut(live, Complete, c.version)) {
					return nil
				}
				return c.typed.Status().Update(ctx, next)
			}})
		}
	}
	return actions
}
