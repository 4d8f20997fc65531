package children

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Action is what was done to a child or, in a plan, what would be.
type Action string

const (
	// Unchanged means that the child was as it should be.
	Unchanged Action = "Unchanged"
	// Created means that the child was missing.
	Created Action = "Created"
	// Updated means that the list asked for something new.
	Updated Action = "Updated"
	// Repaired means that another writer's edit was undone.
	Repaired Action = "Repaired"
	// Adopted means that an existing object became the owner's.
	Adopted Action = "Adopted"
	// Recreated means that the child was deleted to change an immutable field. If
	// its deletion takes time, a later call creates the replacement.
	Recreated Action = "Recreated"
	// Waiting means that the child was not written, because it waits for another
	// child or a current copy of its owner, or is being deleted.
	Waiting Action = "Waiting"
	// Failed means that [Result.Err] is set.
	Failed Action = "Failed"
	// Pruned means that the child has left the list, and was deleted.
	Pruned Action = "Pruned"
	// Kept means that the child has left the list, and stays by its [PrunePolicy], or
	// for as long as old Pods may need it.
	Kept Action = "Kept"
	// Skipped means that the child's kind is optional, and not installed. It counts as ready.
	Skipped Action = "Skipped"
)

// Readiness says whether a child does its job yet.
type Readiness struct {
	Ready bool
	// Stalled means that waiting will not help, as with a Job that has failed, or a
	// change to an immutable field.
	Stalled bool
	// Message says why the child is not ready.
	Message string
}

// Result is the state of one child.
type Result struct {
	Kind   schema.GroupKind
	Key    client.ObjectKey
	Action Action
	Readiness
	// Object is the child as stored, or nil if that is unknown. It has the type
	// given in [Options.Kinds], but a Secret or ConfigMap is a
	// PartialObjectMetadata. It is shared with the cache: do not modify it.
	Object client.Object
	// Err says why the Action is Failed.
	Err error
	// Held says that a roll-out waits, by [Child.Rollout]. The child is not ready meanwhile.
	Held bool

	needsPod bool
	drifted  bool // a repair undid an edit of its contents
}

func (r Result) name() string { return r.Kind.Kind + " " + path.Join(r.Key.Namespace, r.Key.Name) }

// settled says that the child is stored as the list has it or, in a plan, would be.
func (r Result) settled() bool {
	return r.Action != Failed && r.Action != Waiting && !r.terminating()
}

func (r Result) terminating() bool { return r.Object != nil && r.Object.GetDeletionTimestamp() != nil }

func (r Result) pending() bool {
	return !r.Ready && r.Action != Kept && (r.Action != Pruned || r.terminating())
}

// State has a result for each child, in the order of the list, and then for
// each child that has left the list, until that is gone.
type State []Result

// Ready reports whether every child in the list is ready, those that were pruned
// are gone, and nothing failed. The nil State that comes with a mistake is not ready.
func (s State) Ready() bool {
	return s != nil && !slices.ContainsFunc(s, Result.pending)
}

// Stalled reports whether a child will not become ready unless something is changed.
func (s State) Stalled() bool {
	return slices.ContainsFunc(s, func(r Result) bool { return r.pending() && r.Stalled })
}

// Message says which children are not ready and why, for a condition. It names
// five at most, first those that have failed or stalled, and is empty if all are ready.
func (s State) Message() string {
	const most = 5
	var lines, waiting []string
	for _, r := range s {
		switch {
		case !r.pending():
		case r.Stalled || r.Err != nil:
			lines = append(lines, r.name()+": "+r.Message)
		default:
			waiting = append(waiting, r.name()+": "+r.Message)
		}
	}
	lines = append(lines, waiting...)
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return strings.Join(lines, "; ")
}

func (s State) err() error {
	var errs []error
	permanent := true
	for _, r := range s {
		if r.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.name(), r.Err))
			permanent = permanent && r.Stalled
		}
	}
	if len(errs) > 0 && permanent {
		return permanentError{errors.Join(errs...)}
	}
	return errors.Join(errs...)
}
