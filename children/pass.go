package children

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// refusedDelay is the time until a child that the server will not take is tried again.
// Its CRD or a webhook may have changed by then, which requeues nobody.
const refusedDelay = 10 * time.Minute

// pass is one call for one owner.
type pass struct {
	applier *Applier
	own     *ownership
	plan    bool
	// deleting says that the call is Delete.
	deleting bool
}

func (p *pass) run(ctx context.Context, list []Child) (State, error) {
	all, err := listCheck{p.applier.kinds, p.applier.marks, p.own.owner}.check(list)
	if err != nil {
		return nil, permanentError{err}
	}
	// What must go first, is going, or is to be kept waits for no other child.
	unlisted := p.unlisted(all)
	early := maps.Clone(unlisted)
	maps.DeleteFunc(early, func(key store.Key, v *store.Version) bool {
		stays := p.own.policy(v).keeps() || p.own.outdated(v) && !prunable(key.Kind, p.own.policy(v), p.own.generated(v))
		return !stays && p.own.policy(v) != PruneFirst && v.GetDeletionTimestamp() == nil
	})
	maps.DeleteFunc(unlisted, func(key store.Key, _ *store.Version) bool { return early[key] != nil })
	first := p.prune(ctx, early, p.mayPrune(all))

	state := make(State, len(list))
	order, stages, complete := all.inOrder(), newGate(), true
	for _, it := range order {
		for _, c := range it.configs { // new Pods would start with the old configuration, and keep it
			if c.listed != nil && !state[c.listed.index].settled() && (it.blocker == nil || c.listed.index < it.blocker.index) {
				it.blocker = c.listed
			}
		}
		if it.Stage > stages.open && !p.plan {
			it.blocker = stages.blocker
		}
		var r Result
		switch {
		case it.presence != present:
			r = it.skip()
		case it.blocker != nil && (it.Rollout == "" || p.applier.store.Get(it.key).Version == nil):
			r = p.wait(ctx, it)
		default:
			r = p.applyWithVolumes(ctx, it, state)
		}
		state[it.index] = r
		if !r.Ready {
			stages.close(it, r.needsPod && r.settled(), order)
		}
		complete = complete && r.settled() && it.blocker == nil
	}
	if complete {
		state = append(state, p.prune(ctx, unlisted, p.mayPrune(all))...)
	}
	return p.finish(ctx, append(state, first...))
}

// apply handles one child. Earlier has the results of those before it.
func (p *pass) apply(ctx context.Context, it *item, earlier State) Result {
	a := &application{child: p.request(it.target, nil), item: it, restarts: map[string]restart{}}
	for annotation, c := range it.configs {
		switch {
		case c.listed == nil:
		case !earlier[c.listed.index].settled():
			c.restart = restart{Unsettled: true}
		case c.Secret:
			c.restart = c.onStored(p.applier, c.listed, p.plan)
		case c.listed.Once && c.listed.stored != nil:
			c.Value = string(c.listed.stored.GetUID())
		}
		a.restarts[annotation] = c.restart
	}
	action, err := a.run(ctx)
	it.stored = a.child.live
	r := it.outcome(action, a.child.live, err)
	if p.plan && err == nil && action != Unchanged && action != Waiting {
		r.Readiness = Readiness{Message: "it has yet to be applied"}
		it.wouldRoll = action != Adopted && action != Repaired && readiness.Kind{GroupKind: it.key.Kind}.Of(it.Object).OldPods // as it has no status
	}
	if r.Object == nil && it.stored != nil && p.own.relation(it.key, it.stored) == marks.Own {
		r.Object = it.stored.Object
	}
	r = a.withHold(r)
	r.drifted = a.drifted
	it.wouldRoll = it.wouldRoll || r.Held
	return r
}

// wait is for a child that is not applied yet. If it is to be kept, it is so from now on.
func (p *pass) wait(ctx context.Context, it *item) Result {
	if err := p.resumeGrowth(ctx, it); err != nil {
		return it.outcome(Failed, nil, err)
	}
	r := p.request(it.target, p.applier.store.Get(it.key).Version)
	if err := r.untilCurrent(ctx, func() error { return r.release(ctx, it) }); err != nil {
		return it.outcome(Failed, nil, err)
	}
	result := it.waitingFor(it.blocker)
	if r.live != nil && p.own.relation(it.key, r.live) == marks.Own {
		result.Object = r.live.Object
	}
	return result
}

// unlisted returns the objects that are not listed and may be the owner's children.
func (p *pass) unlisted(listed items) map[store.Key]*store.Version {
	found := p.applier.store.Owned(string(p.own.owner.GetUID()), p.applier.marks.OwnerName(p.own.owner))
	for key, it := range listed {
		delete(found, key)
		if isStatefulSet(key) {
			delete(found, placeholderOf(key)) // it goes only with its StatefulSet
		}
		if it.presence != present { // its key is a guess, and the kind may just have arrived
			maps.DeleteFunc(found, func(other store.Key, _ *store.Version) bool { return other.Kind == key.Kind })
		}
	}
	return found
}

// mayPrune returns the rule for the children that have left the list, as the workloads are now.
func (p *pass) mayPrune(listed items) func(store.Key, *store.Version) bool {
	var rolling map[string]bool // the namespaces in which old Pods may run
	return func(key store.Key, v *store.Version) bool {
		if !prunable(key.Kind, p.own.policy(v), p.own.generated(v)) {
			return false
		}
		if !neededByPods(key.Kind) || p.own.policy(v) == PruneFirst {
			return true
		}
		if rolling == nil {
			rolling = map[string]bool{}
			for key, it := range listed {
				if workload := p.applier.store.Get(key).Version; it.wouldRoll ||
					workload != nil && (workload.Readiness.OldPods || rolls(p.applier.marks.Get(workload, marks.NextTemplate))) {
					rolling[key.Namespace] = true
				}
			}
		}
		return !rolling[key.Namespace]
	}
}

// prune deletes those of found that are the owner's and may go, the last of Options.Kinds first.
func (p *pass) prune(ctx context.Context, found map[store.Key]*store.Version, may func(store.Key, *store.Version) bool) State {
	rank := func(key store.Key) int { return slices.Index(p.applier.kinds.all, p.applier.kinds.find(key.Kind)) }
	state := State{}
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b store.Key) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		r := p.request(target{p.applier.kinds.find(key.Kind), key}, found[key])
		var action Action
		err := r.untilCurrent(ctx, func() (err error) {
			action, err = r.prune(ctx, may)
			return err
		})
		var going *store.Version
		if r.live != nil && r.live.GetDeletionTimestamp() != nil {
			going = r.live
		}
		if action != "" || err != nil {
			state = append(state, r.outcome(action, going, err))
		}
	}
	return state
}

func (p *pass) finish(ctx context.Context, state State) (State, error) {
	if p.own.verdict == nil {
		p.applier.awaited.forget(p.own.owner.GetUID())
	}
	if !p.plan {
		p.applier.counters.count(state)
		p.applier.announcer.announce(p.own.owner, state, p.deleting)
		for _, r := range state {
			if r.Action != Unchanged && r.Action != Skipped {
				log.FromContext(ctx).V(1).Info("Reconciled a child", "child", r.name(), "action", r.Action)
			}
		}
	}
	err := state.err()
	if _, permanent := errors.AsType[permanentError](err); permanent && !p.plan {
		p.applier.watches.requeue(client.ObjectKeyFromObject(p.own.owner), refusedDelay)
	}
	return state, err
}

func (p *pass) request(t target, live *store.Version) *request {
	return &request{target: t, applier: p.applier, own: p.own, plan: p.plan, live: live}
}
