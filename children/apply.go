package children

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// application brings one child in line with the list.
type application struct {
	request
	item     *item
	restarts map[string]restart // by annotation
	// checked is how the child was last found, and then how it is found now.
	checked store.Checked
	input   uint64

	// These are set by build, which a child that was checked before does not need.
	doc     *unstructured.Unstructured // without marks, and the fields that are handed over
	initial map[int]any                // their values, by index in item.handOver
	wanted  marks.Marks
	memos   map[string]string
}

// apply handles one child. Earlier has the results of those before it.
func (p *pass) apply(ctx context.Context, it *item, earlier State) Result {
	a := &application{request: request{pass: p, target: it.target}, item: it, restarts: map[string]restart{}}
	for annotation, c := range it.configs {
		if c.listed != nil {
			config := earlier[c.listed.index]
			if !config.settled() { // new Pods would start with the old configuration, and keep it
				return p.wait(ctx, it, c.listed)
			}
			if c.Value == "" && config.Object != nil {
				c.Value = cmp.Or(c.listed.revision, p.marks.Get(config.Object, marks.Revision), string(config.Object.GetUID()))
			}
		}
		a.restarts[annotation] = c.restart
	}
	action, err := a.run(ctx)
	r := it.outcome(action, a.live, err)
	if p.plan && err == nil && action != Unchanged && action != Waiting {
		r.Readiness = Readiness{Message: "it has yet to be applied"}
	}
	return r
}

func (a *application) run(ctx context.Context) (action Action, err error) {
	if a.input, err = a.inputHash(); err != nil {
		return Failed, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	known := a.store.Get(a.key)
	a.live, a.checked = known.Version, known.Checked
	if known.Unsure || a.plan && a.live == nil {
		if err := a.refresh(ctx); err != nil {
			return Failed, err
		}
	}
	if a.live != nil && a.checked.Input == a.input && a.checked.Digest == a.live.Digest {
		return Unchanged, nil
	}
	recreated := false
	err = a.untilCurrent(ctx, func() error {
		earlier := action
		action, err = a.step(ctx)
		if action == Unchanged && a.patched { // the step that lost its race had done the work
			action = cmp.Or(earlier, Repaired)
		}
		recreated = recreated || action == Recreated
		return err
	})
	if err == nil && action != Waiting && (!a.plan || action == Unchanged) {
		a.store.Check(a.key, store.Checked{UID: a.live.GetUID(), Input: a.input, Digest: a.live.Digest, Restarts: a.memos})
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
		Object   metav1.Object
		Owner    string
		Once     bool
		Prune    PrunePolicy
		HandOver []string
		Restarts map[string]restart
	}{a.item.Object, string(a.owner.GetUID()), a.item.Once, a.item.Prune, a.item.HandOver, a.restarts}
	if a.item.Once { // its generated value differs each time
		input.Object = nil
	}
	err := json.NewEncoder(&h).Encode(input)
	return h.Sum64(), err
}

// step decides from the version in hand, and acts. Each write is pinned to that version.
func (a *application) step(ctx context.Context) (Action, error) {
	if err := a.release(ctx, a.item); err != nil {
		return Failed, err
	}
	if err := a.build(ctx); err != nil {
		return Failed, err
	}
	f, lost := a.inspect()
	action := decide(f)
	switch {
	case action == Failed:
		return action, ErrNameTaken
	case action == Unchanged || action == Waiting:
		return action, nil
	}
	if err := a.allowed(ctx, action, f.relation); err != nil {
		return action, err
	}
	if a.plan {
		return a.predict(ctx, action, f)
	}
	if a.contested(strconv.FormatUint(a.input, 16)) {
		return action, a.contest(lost)
	}
	action, err := a.write(ctx, action, f)
	if err == nil {
		a.repeats.wrote(repeatKey{a.key, a.owner.GetUID()}, strconv.FormatUint(a.input, 16), time.Now())
	}
	return action, err
}

// build makes the document and the marks. Both depend on the live version.
func (a *application) build(ctx context.Context) (err error) {
	if a.doc, err = intent.Of(a.item.Object, a.kind.gvk); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	a.doc.SetNamespace(a.key.Namespace)
	a.marks.Strip(a.doc, a.owner)
	seen, err := a.annotatePods(ctx)
	if err != nil {
		return err
	}
	a.initial = map[int]any{}
	for i, path := range a.item.handOver {
		if value, set, _ := unstructured.NestedFieldNoCopy(a.doc.Object, path...); set {
			a.initial[i] = value
		}
		intent.Remove(a.doc.Object, path)
	}
	a.wanted = a.marks.For(a.owner, string(a.item.Prune), a.item.Prune != PruneNever && marks.CanRefer(a.owner, a.key.Namespace))
	fingerprint := marks.Once
	if !a.item.Once {
		if fingerprint, err = intent.Fingerprint(marked(a.doc, a.wanted)); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	a.setMark(marks.Fingerprint, fingerprint)
	a.setMark(marks.Child, marks.Name(a.key).String())
	a.setMark(marks.Secrets, seen)
	if a.live == nil {
		return nil
	}
	if revision := a.marks.Get(a.live, marks.Revision); a.item.restarts {
		a.setMark(marks.Revision, revision)
	} else {
		a.setMark(marks.Revision, "")
	}
	switch {
	case a.keptByHand(a.live):
		a.wanted.Reference = nil
		delete(a.wanted.Annotations, a.marks.Key(marks.Prune))
	case a.item.Prune == "" && a.wroteMark(a.live, marks.Prune):
		a.setMark(marks.Prune, "")
	}
	return nil
}

func (a *application) setMark(m marks.Mark, value string) {
	a.wanted.Annotations[a.marks.Key(m)] = value
}

// marked returns doc with the marks. The two share all but their metadata.
func marked(doc *unstructured.Unstructured, m marks.Marks) *unstructured.Unstructured {
	merged, metadata := m.Merged(doc), doc.Object["metadata"].(map[string]any)
	doc = &unstructured.Unstructured{Object: maps.Clone(doc.Object)}
	doc.Object["metadata"] = maps.Clone(metadata)
	doc.SetLabels(merged.Labels)
	doc.SetAnnotations(merged.Annotations)
	doc.SetOwnerReferences(merged.OwnerReferences)
	return doc
}

// annotatePods puts the values of RestartOn into the document, and returns the mark Secrets.
func (a *application) annotatePods(ctx context.Context) (string, error) {
	if len(a.restarts) == 0 {
		return "", nil
	}
	var stored map[string]string
	var seenBefore string
	// Where the value is the hash, as for a ConfigMap, the stored one does not matter.
	if a.live != nil && slices.ContainsFunc(slices.Collect(maps.Values(a.restarts)), func(r restart) bool { return r.Hash != "" && r.Value != r.Hash }) {
		contents, err := a.contents(ctx)
		if err != nil {
			return "", err
		}
		stored, _, _ = unstructured.NestedStringMap(intent.PodTemplate(contents), "metadata", "annotations")
		seenBefore = a.marks.Get(a.live, marks.Secrets)
	}
	var seen []string
	a.memos = map[string]string{}
	for annotation, r := range a.restarts {
		value := r.choose(annotation, stored[annotation], seenBefore, a.checked.Restarts[annotation])
		if err := unstructured.SetNestedField(intent.PodTemplate(a.doc.Object), value, "metadata", "annotations", annotation); err != nil {
			return "", fmt.Errorf("%w: RestartOn: %w", ErrInvalid, err)
		}
		if r.Outside && value != r.Hash {
			seen, a.memos[annotation] = append(seen, r.seen(annotation)), r.memo(value)
		}
	}
	slices.Sort(seen)
	return strings.Join(seen, " "), nil
}

func (a *application) inspect() (f facts, lost fieldpath.Path) {
	if a.live == nil {
		return f, nil
	}
	f = facts{
		exists: true, terminating: a.live.GetDeletionTimestamp() != nil, relation: a.relation(a.key, a.live),
		adopt: a.item.Adopt, orphaned: a.wanted.Reference != nil && metav1.GetControllerOfNoCopy(a.live) == nil, unmarked: !a.wanted.On(a.live),
	}
	if a.item.Once {
		return f, nil
	}
	fingerprint := a.marks.Get(a.live, marks.Fingerprint)
	onlyMarksLost := fingerprint == "" && a.checked.Input == a.input && a.checked.UID == a.live.GetUID()
	if f.changed = fingerprint != a.wanted.Annotations[a.marks.Key(marks.Fingerprint)] && !onlyMarksLost; f.changed {
		return f, nil
	}
	lost = a.entries().Drift(a.manager, a.doc.Object, sync.OnceValue(func() map[string]any {
		contents, _ := intent.Contents(a.live.Object) // it came from the server
		return contents
	}))
	f.drifted = lost != nil
	f.changed = !f.drifted && a.changesData()
	return f, lost
}

// changesData reports whether the document is a Secret with other data than is stored.
func (a *application) changesData() bool {
	if a.live.Data == nil {
		return false
	}
	ours := hashData(a.seed, a.doc)
	for key, hash := range ours {
		if stored, set := a.live.Data[key]; !set || stored != hash {
			return true
		}
	}
	for key := range a.live.Data {
		if _, set := ours[key]; !set && a.entries().Owns(a.manager, "data", key) && !a.item.handsOver("data", key) {
			return true
		}
	}
	return false
}

func (a *application) entries() fields.Entries { return entriesOf(a.live) }

// allowed asks the server about the owners, where an action needs that.
func (a *application) allowed(ctx context.Context, action Action, relation marks.Relation) error {
	if action == Adopted && relation == marks.Claimed {
		if err := a.ownerCheck.requireGone(ctx, marks.Claimant(a.live, a.key.Kind)); err != nil {
			return err
		}
	}
	if !a.plan && (action == Adopted || action == Created && a.wanted.Reference == nil && a.item.Prune != PruneNever) {
		return a.ownerCheck.requireAlive(ctx)
	}
	return nil
}

// contest describes a fight over the child.
func (a *application) contest(lost fieldpath.Path) error {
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
func (a *application) predict(ctx context.Context, action Action, f facts) (Action, error) {
	if !f.changed && !f.drifted {
		return action, nil
	}
	a.revise(ctx)
	_, err := a.tryApply(ctx)
	if _, immutable := errors.AsType[*ImmutableError](err); immutable && a.item.Recreate {
		return Recreated, a.replaceable(ctx, err)
	}
	if inTheWay, _ := a.inTheWay(ctx, err); inTheWay != nil {
		return action, nil
	}
	return action, err
}
