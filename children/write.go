package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// writer carries out an action on a listed child, or predicts how that would go.
type writer struct {
	child *request
	doc   *document
}

// write carries out an action, and returns the one that it came to.
func (w writer) write(ctx context.Context, action Action, f facts) (Action, error) {
	var err error
	switch {
	case action == Created:
		err = w.create(ctx)
	case w.doc.item.generates():
		return w.storeValues(ctx, action)
	case f.changed || f.drifted:
		err = w.update(ctx, action)
	}
	if isImmutable(err) && w.doc.item.Recreate {
		action, err = w.recreate(ctx, err)
	}
	if err == nil {
		err = w.noteRewrite(ctx)
	}
	if err != nil {
		return action, err
	}
	if !w.doc.item.Once && (action == Created || f.changed || f.drifted) {
		w.doc.acceptApplied()
	}
	if w.doc.wanted.On(w.child.live) {
		return action, nil
	}
	// An apply would have to repeat the contents, and cannot remove another writer's mark.
	return action, w.child.setMarks(ctx, w.doc.wanted)
}

// predict refines the action of a plan.
func (w writer) predict(ctx context.Context, action Action, f facts) (Action, error) {
	if !f.changed && !f.drifted {
		return action, nil
	}
	if w.doc.item.Once {
		w.doc.newRevision()
		return action, nil
	}
	if err := w.revise(ctx, action); err != nil {
		return action, err
	}
	_, err := w.tryApply(ctx)
	inTheWay, err := w.diagnose(ctx, err)
	switch {
	case inTheWay != nil:
		return action, nil
	case isImmutable(err) && w.doc.item.Recreate:
		return Recreated, w.replaceable(ctx, err)
	}
	return action, err
}

// create is an apply that cannot touch an existing object. The server ignores the
// resourceVersion when it creates, and no stored object has this one.
func (w writer) create(ctx context.Context) error {
	if err := w.prepareSet(ctx); err != nil {
		return err
	}
	doc, err := w.doc.with(w.doc.initial)
	if err != nil {
		return err
	}
	doc.SetResourceVersion("1")
	if err := w.provisionFirst(ctx, doc); err != nil {
		return err
	}
	return w.child.applyDoc(ctx, doc)
}

// revise gives a Secret that restarts Pods a new revision, if its data is about to change.
func (w writer) revise(ctx context.Context, action Action) (err error) {
	if w.doc.mark(marks.Rewritten) != "" {
		w.doc.setMark(marks.Rewritten, "")
	}
	if !w.doc.item.restarts {
		return nil
	}
	changes := action == Repaired && w.doc.lostData()
	if !changes && w.doc.changesData() {
		changes, err = w.wouldChangeData(ctx)
	}
	if changes {
		w.doc.newRevision()
	}
	return err
}

// noteRewrite marks a Secret that a webhook has changed, if another apply would
// change it again. Otherwise each restart of the operator would.
func (w writer) noteRewrite(ctx context.Context) error {
	if w.doc.item.Once || w.doc.mark(marks.Rewritten) != "" || !w.doc.changesData() {
		return nil
	}
	changes, err := w.wouldChangeData(ctx)
	if changes {
		w.doc.setMark(marks.Rewritten, w.doc.generation())
	}
	return err
}

// wouldChangeData asks in a dry run, since a webhook may turn our data into what is stored.
func (w writer) wouldChangeData(ctx context.Context) (bool, error) {
	applied, err := w.tryApply(ctx)
	if isImmutable(err) {
		return true, nil
	}
	return err == nil && !maps.Equal(hashData(w.child.applier.seed, applied), w.child.live.Data), err
}

// update changes the contents in one apply, so one that fails changes nothing. To
// have a field removed that we never applied, it first makes that field ours in
// managedFields. If the apply is refused, it gives such fields back.
func (w writer) update(ctx context.Context, action Action) error {
	if err := w.revise(ctx, action); err != nil {
		return err
	}
	before := w.child.entries()
	err := w.claim(ctx, action)
	if err == nil {
		filled := w.doc.lists.edited(w.doc.lists.omitted().filled(w.child.live))
		err = w.applyWithout(ctx, fieldpath.NewSet(append(w.doc.staleAccountFields(), filled...)...))
	}
	inTheWay, err := w.diagnose(ctx, err)
	if inTheWay != nil {
		err = w.applyWithout(ctx, inTheWay)
	}
	if err == nil || isStale(err) || apierror.Transient(err) && !refusal.Malformed(err) {
		return err
	}
	if undoErr := w.child.setEntries(ctx, before); undoErr != nil {
		return undoErr
	}
	return err
}

// claim takes the fields that are ours under another name.
func (w writer) claim(ctx context.Context, action Action) (err error) {
	if action == Repaired {
		return nil // it drops no field
	}
	entries, first := w.child.entries(), w.child.applier.marks.Get(w.child.live, marks.Fingerprint) == ""
	if first && entries.Applied(w.child.applier.manager) == nil {
		if entries, err = entries.TakeOver(w.child.applier.manager, w.child.applier.marks.Managers, w.child.applier.marks.Key(marks.Prune)); err != nil {
			return err
		}
	}
	doc := marked(w.doc.body, w.doc.wanted).Object
	if err := w.child.setEntries(ctx, entries.Unshare(w.child.applier.manager, w.child.applier.marks.Key(marks.Owner), doc)); err != nil {
		return err
	}
	if !first || w.child.entries().Applied(w.child.applier.manager) == nil {
		return nil
	}
	applied, err := w.tryApply(ctx)
	if err != nil {
		return err
	}
	stored, err := w.child.contents(ctx)
	if err != nil {
		return err
	}
	return w.child.setEntries(ctx, w.child.entries().KeepDefaults(w.child.applier.manager, doc, stored, applied.Object))
}

// diagnose finds out why an apply was refused. Stored fields may be in its way, which it
// returns if it can tell them, or else names in the error. If there are none, and
// Kubernetes would create the child as it is, then it is the change that it refuses.
func (w writer) diagnose(ctx context.Context, applyErr error) (inTheWay *fieldpath.Set, _ error) {
	causes := apierror.Causes(applyErr)
	if isImmutable(applyErr) || len(causes) == 0 || isStale(applyErr) {
		return nil, applyErr
	}
	stored, err := w.child.contents(ctx)
	if err != nil {
		return nil, errors.Join(applyErr, err)
	}
	if found := w.child.entries().InTheWay(causes, w.doc.body.Object, stored); found != nil {
		return found, applyErr
	}
	if beside := w.child.entries().Without(w.child.applier.manager).Beside(causes, w.doc.body.Object); len(beside) > 0 {
		return nil, fmt.Errorf("%w; if the child is valid by itself, remove what is in its way: %s", applyErr, strings.Join(beside[:min(len(beside), 5)], ", "))
	}
	// The rules of a custom kind or a webhook may depend on something that passes.
	if fields := refusal.Invalid(applyErr); fields != nil && w.child.kind.builtIn() && w.tryCreate(ctx) == nil {
		return nil, &ImmutableError{Fields: fields, Err: applyErr}
	}
	return nil, applyErr
}

// applyWithout applies the document, and has the server remove some stored fields.
func (w writer) applyWithout(ctx context.Context, unwanted *fieldpath.Set) error {
	if !unwanted.Empty() {
		if err := w.child.setEntries(ctx, w.child.entries().Take(w.child.applier.manager, w.doc.body.GetAPIVersion(), unwanted)); err != nil {
			return err
		}
	}
	doc, err := w.updateDoc(ctx)
	if err != nil {
		return err
	}
	return orImmutable(w.child.applyDoc(ctx, doc))
}

// orImmutable returns the error of an update, as an ImmutableError if it is one.
func orImmutable(err error) error {
	if fields, is := refusal.Immutable(err); is && !isStale(err) {
		return &ImmutableError{Fields: fields, Err: err}
	}
	return err
}

func isImmutable(err error) bool {
	_, is := errors.AsType[*ImmutableError](err)
	return is
}

// tryApply applies the document in a dry run, and returns what would be stored.
func (w writer) tryApply(ctx context.Context) (*unstructured.Unstructured, error) {
	doc, err := w.updateDoc(ctx)
	if err != nil {
		return nil, err
	}
	body, err := intent.Body(doc)
	if err != nil {
		return nil, err
	}
	return w.child.tryPatch(ctx, types.ApplyPatchType, body, client.ForceOwnership)
}

// updateDoc is pinned to the live version. It repeats the stored value of each
// field that is handed over but still ours, which would otherwise be reset.
func (w writer) updateDoc(ctx context.Context) (*unstructured.Unstructured, error) {
	values := map[int]any{}
	for i, path := range w.doc.item.handOver {
		if !w.child.entries().Owns(w.child.applier.manager, path...) {
			continue
		}
		stored, err := w.child.contents(ctx)
		if err != nil {
			return nil, err
		}
		if value, set, _ := unstructured.NestedFieldNoCopy(stored, path...); set {
			values[i] = value
		}
	}
	doc, err := w.doc.with(values)
	if err != nil {
		return nil, err
	}
	doc.SetUID(w.child.live.GetUID())
	doc.SetResourceVersion(w.child.live.GetResourceVersion())
	return doc, w.doc.requireAddress(ctx, doc.Object)
}

func (w writer) recreate(ctx context.Context, immutable error) (Action, error) {
	if err := w.replaceable(ctx, immutable); err != nil {
		return Failed, err
	}
	if err := w.child.own.requireCurrent(ctx); err != nil {
		return Failed, err
	}
	propagation := metav1.DeletePropagationBackground
	if w.doc.item.KeepPods {
		propagation = metav1.DeletePropagationOrphan
	}
	if err := w.child.delete(ctx, propagation); err != nil {
		return Failed, err
	}
	return Recreated, w.create(ctx)
}

// replaceable checks that a deletion loses nothing, and that the replacement would be accepted.
func (w writer) replaceable(ctx context.Context, immutable error) error {
	if w.doc.item.holds() {
		return errHeld
	}
	doc, err := w.doc.with(w.doc.initial)
	if err != nil {
		return err
	}
	var stored map[string]any
	if !holdsData(w.child.kind.gvk) {
		if stored, err = w.child.contents(ctx); err != nil {
			return err
		}
	}
	if w.doc.item.Prune != PruneNever && w.child.own.keptByHand(w.child.live) {
		return fmt.Errorf("it is not re-created, since its prune annotation keeps it: %w", immutable)
	}
	if err := recreatable(w.doc.item.Child, doc, stored, w.child.live.Readiness.OldPods); err != nil {
		return fmt.Errorf("it is not re-created, since %w: %w", err, immutable)
	}
	if err := w.tryCreate(ctx); err != nil {
		return fmt.Errorf("it is not re-created, since its replacement is refused: %w", err)
	}
	return nil
}

// tryCreate tries the creation in a dry run. The server finds that the name is taken
// only after admission has passed.
func (w writer) tryCreate(ctx context.Context) error {
	doc, err := w.doc.with(w.doc.initial)
	if err != nil {
		return err
	}
	err = w.child.applier.client.Create(ctx, doc, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if refusal.NameTaken(err) {
		return nil
	}
	return refusal.Redacted(apierror.Refused(err))
}
