package children

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
)

// application brings one child in line with the list.
type application struct {
	request
	item *item
	// podAnnotations are the values of RestartOn.
	podAnnotations map[string]string

	// These are set by build, which a child that was checked before does not need.
	wanted      marks.Marks
	doc         *unstructured.Unstructured // without the fields that are handed over
	initial     map[int]any                // their values, by index in item.handOver
	fingerprint string
}

// apply handles one child. Earlier has the results of those before it.
func (p *pass) apply(ctx context.Context, it *item, earlier State) Result {
	a := &application{request: request{pass: p, target: it.target}, item: it, podAnnotations: map[string]string{}}
	for annotation, c := range it.configs {
		a.podAnnotations[annotation] = c.hash
		if c.listed == nil {
			continue
		}
		config := earlier[c.listed.index]
		if !config.settled() { // new Pods would start with the old configuration, and keep it
			return it.waitingFor(c.listed)
		}
		if c.listed.Once && config.Object != nil {
			a.podAnnotations[annotation] = string(config.Object.GetUID())
		}
	}
	action, err := a.run(ctx)
	r := it.outcome(action, a.live, err)
	if p.plan && err == nil && action != Unchanged && action != Waiting {
		r.Readiness = Readiness{Message: "it has yet to be applied"}
	}
	return r
}

func (a *application) run(ctx context.Context) (action Action, err error) {
	input, err := a.inputHash()
	if err != nil {
		return Failed, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	checked := func() uint64 { return maphash.Comparable(a.seed, [2]uint64{input, a.live.Digest}) }

	known := a.store.Get(a.key)
	a.live = known.Version
	if known.Unsure || a.plan && a.live == nil {
		if err := a.refresh(ctx); err != nil {
			return Failed, err
		}
	}
	if a.live != nil && known.Checked == checked() {
		return Unchanged, nil
	}
	if err := a.build(); err != nil {
		return Failed, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	recreated := false
	err = a.untilCurrent(ctx, func() error {
		earlier := action
		action, err = a.step(ctx)
		if action == Unchanged && a.patched { // the step that lost its race had done the work
			action = earlier
		}
		recreated = recreated || action == Recreated
		return err
	})
	if err == nil && action != Waiting && (!a.plan || action == Unchanged) {
		a.store.Check(a.key, checked())
	}
	if recreated {
		action = Recreated
	}
	return action, err
}

// inputHash covers all that the document is built from, at a fraction of the cost.
func (a *application) inputHash() (uint64, error) {
	var h maphash.Hash
	h.SetSeed(a.seed)
	input := struct {
		Object         client.Object
		Owner          string
		Once           bool
		Prune          PrunePolicy
		HandOver       []string
		PodAnnotations map[string]string
	}{a.item.Object, string(a.owner.GetUID()), a.item.Once, a.item.Prune, a.item.HandOver, a.podAnnotations}
	if a.item.Once { // its generated value differs each time
		input.Object = nil
	}
	err := json.NewEncoder(&h).Encode(input)
	return h.Sum64(), err
}

func (a *application) build() (err error) {
	if a.doc, err = intent.Of(a.item.Object, a.kind.gvk); err != nil {
		return err
	}
	for annotation, value := range a.podAnnotations {
		if err := intent.AnnotatePods(a.doc, annotation, value); err != nil {
			return err
		}
	}
	a.initial = map[int]any{}
	for i, path := range a.item.handOver {
		if value, set, _ := unstructured.NestedFieldNoCopy(a.doc.Object, path...); set {
			a.initial[i] = value
		}
		intent.Remove(a.doc.Object, path)
	}
	a.wanted = a.marks.For(a.owner, string(a.item.Prune), a.item.Prune != PruneNever && marks.CanRefer(a.owner, a.key.Namespace))
	a.doc.SetNamespace(a.key.Namespace)
	// An object that was copied from a stored one has an old fingerprint.
	unstructured.RemoveNestedField(a.doc.Object, "metadata", "annotations", a.marks.FingerprintKey())
	mark(a.doc, a.wanted)

	hashed := a.doc
	if a.item.Once { // only its marks are ours to keep up
		hashed = &unstructured.Unstructured{}
		mark(hashed, a.wanted)
	}
	if a.fingerprint, err = intent.Hash(hashed.Object); err != nil {
		return err
	}
	a.wanted.Annotations[a.marks.FingerprintKey()] = a.fingerprint
	return unstructured.SetNestedField(a.doc.Object, a.fingerprint, "metadata", "annotations", a.marks.FingerprintKey())
}

func mark(doc *unstructured.Unstructured, m marks.Marks) {
	merged := m.Merged(doc)
	doc.SetLabels(merged.Labels)
	doc.SetAnnotations(merged.Annotations)
	doc.SetOwnerReferences(merged.OwnerReferences)
}

// step decides from the version in hand, and acts. Each write is pinned to that version.
func (a *application) step(ctx context.Context) (Action, error) {
	f, lost := a.inspect()
	action := decide(f)
	switch {
	case action == Failed:
		return action, ErrNameTaken
	case action == Unchanged || action == Waiting:
		return action, nil
	case a.plan:
		return a.predict(ctx, action)
	}
	if err := a.backOff(lost); err != nil {
		return action, err
	}
	action, err := a.write(ctx, action)
	if err == nil {
		a.repeats.wrote(repeatKey{a.key, a.owner.GetUID()}, a.fingerprint, time.Now())
	}
	return action, err
}

func (a *application) inspect() (f facts, lost fieldpath.Path) {
	if a.live == nil {
		return f, nil
	}
	f = facts{
		exists: true, ours: a.owns(a.live.OwnerID), controlled: metav1.GetControllerOfNoCopy(a.live) != nil, terminating: a.live.GetDeletionTimestamp() != nil,
		adopt: a.item.Adopt, refer: a.wanted.Reference != nil,
		changed: a.live.GetAnnotations()[a.marks.FingerprintKey()] != a.fingerprint,
	}
	switch {
	case a.item.Once:
		f.drifted = !a.wanted.On(a.live)
	case !f.changed:
		lost = a.entries().Drift(a.manager, a.doc.Object, sync.OnceValue(func() map[string]any {
			contents, _ := intent.Contents(a.live.Object) // it came from the server
			return contents
		}))
		f.drifted = lost != nil
	}
	return f, lost
}

func (a *application) entries() fields.Entries { return a.live.GetManagedFields() }

// backOff puts off a write that has been repeated too often.
func (a *application) backOff(lost fieldpath.Path) error {
	delay := a.repeats.delay(repeatKey{a.key, a.owner.GetUID()}, a.fingerprint, time.Now())
	if delay == 0 {
		return nil
	}
	a.watches.requeue(client.ObjectKeyFromObject(a.owner), delay)
	if a.live == nil {
		return fmt.Errorf("%w: it is deleted again and again", ErrContested)
	}
	err := ErrContested
	if rival := a.entries().Rival(a.manager, lost); rival != "" {
		err = fmt.Errorf("%w: the field manager %q", err, rival)
	}
	if lost != nil {
		err = fmt.Errorf("%w, at %s", err, lost)
	}
	return fmt.Errorf("%w; stop that writer, or hand the field over", err)
}

// predict refines the action of a plan.
func (a *application) predict(ctx context.Context, action Action) (Action, error) {
	if action == Created || a.item.Once {
		return action, nil
	}
	doc, err := a.updateDoc(ctx)
	if err != nil {
		return action, err
	}
	err = a.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(doc), client.ForceOwnership, client.DryRunAll)
	err = a.explain(ctx, err)
	_, immutable := errors.AsType[*ImmutableError](err)
	switch {
	case immutable && a.item.Recreate:
		return Recreated, a.validate(ctx)
	case !immutable && len(refusal.Clashes(err)) > 0: // Apply fixes it, if the document is valid by itself
		return action, a.validate(ctx)
	}
	return action, err
}
