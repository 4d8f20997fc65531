package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// Apply makes the children of owner match list, which must be complete.
//
// The state is nil if the call was refused before any write, as for a mistake in
// the list, which is [ErrInvalid]. Otherwise it has a result for each child, and
// the error joins those of the children that failed. A failure does not stop the
// rest of its stage. Children that have left the list are deleted only if none
// failed or is waiting.
func (a *Applier) Apply(ctx context.Context, owner client.Object, list []Child) (State, error) {
	return a.run(ctx, owner, list, false)
}

// Plan says what Apply would do, as if each stage were ready, and writes nothing.
// It reads each child that seems to be missing, and tries each change in a dry
// run to find immutable fields.
func (a *Applier) Plan(ctx context.Context, owner client.Object, list []Child) (State, error) {
	return a.run(ctx, owner, list, true)
}

// Read gets the child that obj names from the server, in one request. It is the
// way to learn what a Secret or ConfigMap with [Child.Once] holds. The error is
// [ErrNameTaken] if the object is not owner's, and obj is then left as it was.
func (a *Applier) Read(ctx context.Context, owner, obj client.Object) error {
	p, err := a.newPass(owner)
	if err != nil {
		return err
	}
	t, err := p.locate(obj)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	stored := emptyLike(obj, t.kind.gvk)
	if err := a.client.Get(ctx, t.key.NamespacedName, stored); err != nil {
		return err
	}
	if p.relation(t.key, stored) < marks.Likely {
		return fmt.Errorf("%s: %w", t.result().name(), ErrNameTaken)
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(stored).Elem())
	return nil
}

// pass is one call for one owner.
type pass struct {
	*Applier
	owner      client.Object
	ownerName  string // as in the annotation
	plan       bool
	ownerCheck ownerCheck
}

func (a *Applier) newPass(owner client.Object) (*pass, error) {
	gvk, err := gvkOf(a.client, owner)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the owner: %w", err)
	case gvk.GroupKind() != a.marks.OwnerKind.GroupKind():
		return nil, fmt.Errorf("the owner is a %s, but this Applier is for %s", gvk.GroupKind(), a.marks.OwnerKind.GroupKind())
	case owner.GetUID() == "":
		return nil, errors.New("the owner has no UID; pass the object that you read from the cluster")
	case !a.watches.synced.Load():
		return nil, errors.New("the watches of the children have not synced; pass the Applier's Source to WatchesRawSource of the controller")
	}
	return &pass{Applier: a, owner: owner, ownerName: a.marks.OwnerName(owner), plan: a.dryRun, ownerCheck: ownerCheck{applier: a, owner: owner}}, nil
}

func (p *pass) relation(key store.Key, obj client.Object) marks.Relation {
	return p.marks.Relation(obj, key.Kind, p.owner)
}

func (a *Applier) run(ctx context.Context, owner client.Object, list []Child, plan bool) (State, error) {
	p, err := a.newPass(owner)
	if err != nil {
		return nil, err
	}
	p.plan = p.plan || plan
	all, err := p.check(list)
	if err != nil {
		return nil, err
	}
	// What must go first, and what is to be kept, waits for no other child.
	unlisted, mayPrune := p.unlisted(all), p.mayPrune(all)
	early := maps.Clone(unlisted)
	maps.DeleteFunc(early, func(_ store.Key, v *store.Version) bool { return p.policy(v) != PruneFirst && !p.policy(v).keeps() })
	maps.DeleteFunc(unlisted, func(key store.Key, _ *store.Version) bool { return early[key] != nil })
	first := p.prune(ctx, early, mayPrune)

	state := make(State, len(list))
	var blocker *item // the first that is not ready
	complete := true
	for _, it := range all.inOrder() {
		var r Result
		if blocker != nil && blocker.Stage < it.Stage && !p.plan {
			r = p.wait(ctx, it, blocker)
		} else {
			r = p.apply(ctx, it, state)
		}
		state[it.index] = r
		if blocker == nil && !r.Ready {
			blocker = it
		}
		complete = complete && r.settled()
	}
	if complete {
		state = append(state, p.prune(ctx, unlisted, mayPrune)...)
	}
	return p.finish(ctx, append(state, first...))
}

// wait is for a child that is not applied yet. If it is to be kept, it is so from now on.
func (p *pass) wait(ctx context.Context, it, other *item) Result {
	r := request{pass: p, target: it.target, live: p.store.Get(it.key).Version}
	if err := r.untilCurrent(ctx, func() error { return r.release(ctx, it) }); err != nil {
		return it.outcome(Failed, nil, err)
	}
	return it.waitingFor(other)
}

// settled says that the child is stored as the list has it or, in a plan, would be.
func (r Result) settled() bool {
	return r.Action != Failed && r.Action != Waiting && (r.Object == nil || r.Object.GetDeletionTimestamp() == nil)
}

func (it *item) waitingFor(other *item) Result {
	r := it.result()
	r.Action, r.Message = Waiting, "waiting for "+other.result().name()
	return r
}

// outcome is the result of an action that left the version v.
func (t target) outcome(action Action, v *store.Version, err error) Result {
	r := t.result()
	r.Action = action
	switch {
	case errors.Is(err, errStaleOwner):
		r.Action, r.Message = Waiting, errStaleOwner.Error()
	case err != nil:
		r.Action, r.Err, r.Message = Failed, err, err.Error()
	case v != nil:
		r.Object, r.Readiness = v.Object, Readiness{v.Readiness.Ready, v.Readiness.Stalled, v.Readiness.Message}
	}
	return r
}

func (p *pass) finish(ctx context.Context, state State) (State, error) {
	if p.ownerCheck.verdict == nil {
		p.awaited.forget(p.owner.GetUID())
	}
	if !p.plan {
		p.counters.count(state)
		for _, r := range state {
			if r.Action != Unchanged {
				log.FromContext(ctx).V(1).Info("Reconciled a child", "child", r.name(), "action", r.Action)
			}
		}
	}
	return state, state.err()
}
