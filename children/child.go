package children

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Child is one object that an owner should have, and how to treat it.
type Child struct {
	// Object is the child as a typed struct or an unstructured object. It needs a
	// name. Its namespace defaults to the owner's. It is not modified, and its
	// status is ignored.
	Object client.Object
	// ApplyConfiguration is the child in that form, in place of Object.
	ApplyConfiguration runtime.ApplyConfiguration

	// Once creates the child if it is missing, and never changes what is stored. It
	// is for generated values, such as a password. A Secret also gets each key that
	// it lacks. [Applier.Read] gets the values that were stored.
	Once bool
	// Derive returns the other keys of a Secret with Once, such as a URL with the
	// password in it. Those follow the list. It gets all stored values, so it can keep
	// one that it would not make the same way twice, such as a salted hash.
	Derive func(values map[string][]byte) map[string][]byte
	// Rotate has, for keys of a Secret with Once, a request for a new value, such as a
	// date from the owner's spec. When a request changes, the key gets the value that
	// Object has. An empty request asks for nothing.
	Rotate map[string]string
	// Provision gives the values of a Secret with Once to a service outside the cluster.
	// Each Apply calls it, and stores new values only after it has succeeded with them.
	// So no client gets a password that the service has yet to learn.
	Provision func(ctx context.Context, values map[string][]byte) error
	// HandOver names fields, such as "spec.replicas", that belong to others once
	// the child exists. A value that the child gives one is used only to create
	// it. A key of a map may have dots, as in "data.tls.crt". The path cannot pass
	// through a list. If the scheme has no Go type for it, the child must set it.
	HandOver []string
	// RestartOn rolls a workload's Pods when a ConfigMap or Secret changes. Each
	// key is an annotation to put on the Pod template. Its value changes with the
	// object's data. An object that is in the list is applied first. Pass any other
	// as you read it from the cluster.
	RestartOn map[string]client.Object
	// Stage holds the child back until all children of lower stages are ready.
	Stage int
	// Rollout lets a change of a workload's Pod template wait, while the workload is
	// still scaled and repaired. By default the change is made with all others.
	Rollout RolloutPolicy

	// Recreate deletes the child and creates it again when an immutable field must
	// change, if the server accepts the replacement in a dry run. By default that
	// change is an [ImmutableError]. It stays one where the deletion would lose a
	// volume, or Pods that are to be kept.
	Recreate bool
	// KeepPods makes Recreate leave the child's dependents, so that a new
	// StatefulSet takes over the running Pods.
	KeepPods bool
	// Adopt takes over an existing object of this name, unless it has another
	// controller, or is the child of another owner that still exists. By default such an object gives [ErrNameTaken].
	Adopt bool
	// Prune says whether the child is deleted after it has left the list. It is
	// stored on the child.
	Prune PrunePolicy
	// Detached leaves out the owner reference, so that a foreground deletion of the
	// owner cannot take the child from those who still use it. [Applier.Delete] deletes
	// it in the garbage collector's place, so the owner needs a finalizer.
	Detached bool
}

// RolloutPolicy says what a change of a workload's Pod template waits for.
type RolloutPolicy string

const (
	// RolloutStaged makes [Child.Stage] hold back only the creation of the workload and
	// changes of its Pod template.
	RolloutStaged RolloutPolicy = "staged"
	// RolloutHeld is RolloutStaged, and holds the change back for as long as it is set.
	RolloutHeld RolloutPolicy = "held"
)

// PrunePolicy says whether a child that is no longer wanted is deleted. By
// default it is, unless it cannot be made again: a PersistentVolumeClaim,
// PersistentVolume, Namespace or CustomResourceDefinition, or a child with Once.
// The garbage collector still deletes such a child with its owner, if it has an
// owner reference.
type PrunePolicy string

const (
	// PruneAlways deletes the child whatever its kind.
	PruneAlways PrunePolicy = "always"
	// PruneFirst is PruneAlways, before the other children are applied. It is for a
	// child that would be in the way of its successor, as an Ingress that holds a host.
	PruneFirst PrunePolicy = "first"
	// PruneNever keeps the child. It gets no owner reference, so it also outlives
	// its owner.
	PruneNever PrunePolicy = "never"
)
