package children

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// application brings one child in line with the list.
type application struct {
	child    *request
	item     *item
	restarts map[string]restart // by annotation
	input    uint64             // a hash of those two
	checked  store.Checked      // how the child was last found
	doc      *document          // a child that is as it was last found needs none
	drifted  bool               // it had lost a field
}

func (a *application) run(ctx context.Context) (action Action, err error) {
	a.input = a.inputHash()
	known := a.child.applier.store.Get(a.child.key)
	a.child.live, a.checked = known.Version, known.Checked
	if known.Unsure || a.child.plan && a.child.live == nil {
		if err := a.child.refresh(ctx); err != nil {
			return Failed, err
		}
	}
	if !known.Unsure && a.child.live != nil && !a.item.generates() && a.checked.Input == a.input && a.checked.Digest == a.child.live.Digest {
		return Unchanged, nil
	}
	recreated := false
	err = a.child.untilCurrent(ctx, func() error {
		earlier := action
		action, err = a.step(ctx)
		if action == Unchanged && a.child.patched { // the step that lost its race had done the work
			action = cmp.Or(earlier, Repaired)
		}
		recreated = recreated || action == Recreated
		return err
	})
	if err == nil && action != Waiting && (!a.child.plan || action == Unchanged) {
		checked := store.Checked{
			UID: a.child.live.GetUID(), Input: a.input, Digest: a.child.live.Digest, Data: a.doc.data.sum(), Restarts: a.doc.memos,
			Holds: a.doc.lists.holdSince(a.child.live),
		}
		if a.item.Rollout != "" {
			checked.Fingerprint, checked.HeldTemplate = a.doc.mark(marks.Fingerprint), a.doc.mark(marks.HeldTemplate)
		}
		a.child.applier.store.Check(a.child.key, checked)
	}
	if recreated {
		action = Recreated
	}
	return action, err
}

// inputHash covers all that the document is built from, at a fraction of the cost.
func (a *application) inputHash() (input uint64) {
	seed, owner := a.child.applier.seed, a.child.own.owner
	add := func(name, value string) { input += maphash.Comparable(seed, [2]string{name, value}) }
	add(string(owner.GetUID()), string(a.item.Prune))
	add("detached", strconv.FormatBool(a.item.Detached && !a.child.own.orphaning()))
	add("holds", strconv.FormatBool(a.item.holds()))
	for _, path := range a.item.HandOver {
		add("handOver", path)
	}
	for annotation, r := range a.restarts {
		add(annotation, r.memo(r.Value))
	}
	for key, request := range a.item.Rotate {
		add(key, request)
	}
	if a.child.kind.isSecret() { // for the mark Rewritten, and for what is derived
		input += maphash.Comparable(seed, owner.GetGeneration())
	}
	if a.item.Once { // its generated value differs each time
		return input
	}
	return input + a.child.kind.converter.Sum(seed, a.item.Object)
}

// step decides from the version in hand, and acts. Each write is pinned to that version.
func (a *application) step(ctx context.Context) (Action, error) {
	if err := a.child.release(ctx, a.item); err != nil {
		return Failed, err
	}
	a.doc = &document{child: a.child, item: a.item}
	if err := a.doc.build(ctx, a.restarts, a.checked); err != nil {
		return Failed, err
	}
	f, lost := a.inspect()
	a.drifted = a.drifted || f.drifted
	w := writer{a.child, a.doc}
	action := decide(f)
	switch action {
	case Failed:
		return action, ErrNameTaken
	case Waiting:
		return action, nil
	case Unchanged:
		return action, w.provision(ctx, a.doc.values.stored)
	}
	if err := a.allowed(ctx, action, f.relation); err != nil {
		return action, err
	}
	if a.child.plan {
		return w.predict(ctx, action, f)
	}
	write := strconv.FormatUint(a.input, 16)
	if a.child.contested(write) {
		return action, a.contest(lost)
	}
	action, err := w.write(ctx, action, f)
	if err == nil && action != Unchanged {
		a.child.wrote(write)
	}
	return action, err
}

func (a *application) inspect() (f facts, lost fieldpath.Path) {
	live, wanted, scheme := a.child.live, a.doc.wanted, a.child.applier.marks
	if live == nil {
		return f, nil
	}
	f = facts{
		exists: true, terminating: live.GetDeletionTimestamp() != nil, relation: a.child.own.relation(a.child.key, live),
		adopt: a.item.Adopt, orphaned: wanted.Reference != nil && metav1.GetControllerOfNoCopy(live) == nil, unmarked: !wanted.On(live),
	}
	if a.item.Once {
		f.drifted = a.checked.Input == a.input && a.doc.editedValue()
		f.changed = len(a.doc.values.changes) > 0 && !f.drifted
		return f, nil
	}
	fingerprint := scheme.Get(live, marks.Fingerprint)
	onlyMarksLost := fingerprint == "" && a.checked.Input == a.input && a.checked.UID == live.GetUID()
	f.changed = fingerprint != a.doc.mark(marks.Fingerprint) && !onlyMarksLost && !a.doc.onlyOwnerReplaced()
	if f.changed {
		return f, nil
	}
	if lost = a.doc.lostField(); lost == nil {
		lost = a.doc.editedList()
	}
	f.drifted, f.unmarked = lost != nil, !wanted.On(live) // it may have accepted a list
	f.changed = !f.drifted && a.doc.mark(marks.Rewritten) == "" && a.doc.changesData()
	return f, lost
}

// allowed asks the server about the owners, where an action needs that.
func (a *application) allowed(ctx context.Context, action Action, relation marks.Relation) error {
	own, live := a.child.own, a.child.live
	if action == Adopted && relation == marks.Claimed {
		if err := own.requireGone(ctx, marks.Claimant(live, a.child.key.Kind)); err != nil {
			return err
		}
	}
	switch {
	case action == Created && a.item.blocker != nil:
		return errHeld
	case a.child.plan:
	case action == Created:
		// A later version of the owner may say that a Job has run. Nothing would undo the others once the owner has gone.
		loose, deleted := a.doc.wanted.Reference == nil && a.item.Prune != PruneNever, own.owner.GetDeletionTimestamp() != nil
		if a.item.isJob() || a.item.Provision != nil || loose && deleted {
			if err := own.requireCurrent(ctx); err != nil {
				return err
			}
		}
		if loose && !deleted {
			return own.requireAlive(ctx)
		}
	case own.policy(live).keeps() && !own.keptByHand(live) && a.item.Prune != PruneNever, own.generated(live) && !a.item.Once, a.doc.values.rotates:
		// It ends a protection or a value, which is as good as a deletion.
		if err := own.requireCurrent(ctx); err != nil || action != Adopted {
			return err
		}
		fallthrough
	case action == Adopted:
		return own.requireAlive(ctx)
	}
	return nil
}

// contest describes a fight over the child.
func (a *application) contest(lost fieldpath.Path) error {
	if a.child.live == nil {
		return fmt.Errorf("%w: it is deleted again and again", ErrContested)
	}
	err := ErrContested
	if rival := a.child.entries().Rival(a.child.applier.manager, lost); rival != "" {
		err = fmt.Errorf("%w: the field manager %q", err, rival)
	}
	if lost != nil {
		err = fmt.Errorf("%w, at %s", err, lost)
	}
	return fmt.Errorf("%w; stop that writer, or hand the field over", err)
}
