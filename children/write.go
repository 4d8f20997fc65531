package children

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// write carries out an action, and returns the one that it came to.
func (a *application) write(ctx context.Context, action Action, f facts) (Action, error) {
	if action == Created {
		return action, a.create(ctx)
	}
	if f.changed || f.drifted {
		a.revise(ctx)
		err := a.update(ctx, action)
		if _, immutable := errors.AsType[*ImmutableError](err); immutable && a.item.Recreate {
			return a.recreate(ctx, err)
		}
		if err != nil {
			return action, err
		}
	}
	if a.wanted.On(a.live) {
		return action, nil
	}
	// An apply would have to repeat the contents, and cannot remove another writer's mark.
	return action, a.setMarks(ctx, a.wanted)
}

// create is an apply that cannot touch an existing object. The server ignores the
// resourceVersion when it creates, and no stored object has this one.
func (a *application) create(ctx context.Context) error {
	doc, err := a.docWith(a.initial)
	if err != nil {
		return err
	}
	doc.SetResourceVersion("1")
	return a.applyDoc(ctx, doc)
}

// revise gives a Secret that restarts Pods a new revision, if its data is about to
// change. A dry run shows that, since a webhook may turn ours into what is stored.
func (a *application) revise(ctx context.Context) {
	if !a.item.restarts || !a.changesData() {
		return
	}
	if applied, err := a.tryApply(ctx); err != nil || !maps.Equal(hashData(a.seed, applied), a.live.Data) {
		a.setMark(marks.Revision, rand.Text())
		if a.plan {
			a.item.revision = "planned"
		}
	}
}

// update changes the contents in one apply, so one that fails changes nothing. To
// have a field removed that we never applied, it first makes that field ours in
// managedFields. If the apply is refused, it gives such fields back.
func (a *application) update(ctx context.Context, action Action) error {
	before := a.entries()
	err := a.claim(ctx, action)
	if err == nil {
		err = a.applyUpdate(ctx)
	}
	inTheWay, err := a.inTheWay(ctx, err)
	if inTheWay != nil {
		err = a.setEntries(ctx, a.entries().Take(a.manager, a.doc.GetAPIVersion(), inTheWay))
		if err == nil {
			err = a.applyUpdate(ctx)
		}
	}
	if err == nil || isStale(err) || apierror.Transient(err) && !refusal.Malformed(err) {
		return err
	}
	if undoErr := a.setEntries(ctx, before); undoErr != nil {
		return undoErr
	}
	return err
}

// claim takes the fields that are ours under another name.
func (a *application) claim(ctx context.Context, action Action) (err error) {
	if action == Repaired {
		return nil // it drops no field
	}
	entries, first := a.entries(), a.marks.Get(a.live, marks.Fingerprint) == ""
	if first && entries.Applied(a.manager) == nil {
		if entries, err = entries.TakeOver(a.manager, a.marks.Managers); err != nil {
			return err
		}
	}
	doc := marked(a.doc, a.wanted).Object
	if err := a.setEntries(ctx, entries.Unshare(a.manager, a.marks.Key(marks.Owner), doc)); err != nil {
		return err
	}
	if !first || a.entries().Applied(a.manager) == nil {
		return nil
	}
	applied, err := a.tryApply(ctx)
	if err != nil {
		return err
	}
	stored, err := a.contents(ctx)
	if err != nil {
		return err
	}
	return a.setEntries(ctx, a.entries().KeepDefaults(a.manager, doc, stored, applied.Object))
}

func (a *application) setEntries(ctx context.Context, entries fields.Entries) error {
	if entries.Equal(a.entries()) {
		return nil
	}
	if len(entries) == 0 {
		entries = fields.Entries{{}} // the server ignores an empty list
	}
	return a.setMetadata(ctx, metadata{ManagedFields: entries})
}

// inTheWay returns the fields of others for which an apply was refused, if that can
// be told. The error is applyErr, with what others have set near the refused fields.
func (a *application) inTheWay(ctx context.Context, applyErr error) (*fieldpath.Set, error) {
	causes := apierror.Causes(applyErr)
	if _, immutable := errors.AsType[*ImmutableError](applyErr); immutable || len(causes) == 0 || isStale(applyErr) {
		return nil, applyErr
	}
	stored, err := a.contents(ctx)
	if err != nil {
		return nil, errors.Join(applyErr, err)
	}
	if found := a.entries().InTheWay(causes, a.doc.Object, stored); found != nil {
		return found, applyErr
	}
	if beside := a.entries().Beside(a.manager, causes); len(beside) > 0 {
		return nil, fmt.Errorf("%w; if the child is valid by itself, remove what is in its way: %s", applyErr, strings.Join(beside[:min(len(beside), 5)], ", "))
	}
	return nil, applyErr
}

func (a *application) applyUpdate(ctx context.Context) error {
	doc, err := a.updateDoc(ctx)
	if err != nil {
		return err
	}
	return a.applyDoc(ctx, doc)
}

// tryApply is applyUpdate as a dry run, and returns what would be stored.
func (a *application) tryApply(ctx context.Context) (*unstructured.Unstructured, error) {
	doc, err := a.updateDoc(ctx)
	if err != nil {
		return nil, err
	}
	body, err := intent.Body(doc)
	if err != nil {
		return nil, err
	}
	err = a.client.Patch(ctx, doc, client.RawPatch(types.ApplyPatchType, body), client.ForceOwnership, client.DryRunAll)
	return doc, a.explain(ctx, err)
}

// updateDoc is pinned to the live version. It repeats the stored value of each
// field that is handed over but still ours, which would otherwise be reset.
func (a *application) updateDoc(ctx context.Context) (*unstructured.Unstructured, error) {
	values := map[int]any{}
	for i, path := range a.item.handOver {
		if !a.entries().Owns(a.manager, path...) {
			continue
		}
		stored, err := a.contents(ctx)
		if err != nil {
			return nil, err
		}
		if value, set, _ := unstructured.NestedFieldNoCopy(stored, path...); set {
			values[i] = value
		}
	}
	doc, err := a.docWith(values)
	if err == nil {
		doc.SetUID(a.live.GetUID())
		doc.SetResourceVersion(a.live.GetResourceVersion())
	}
	return doc, err
}

// docWith returns the document with its marks, and sets fields that are handed over.
func (a *application) docWith(values map[int]any) (*unstructured.Unstructured, error) {
	doc := marked(a.doc, a.wanted)
	if len(values) > 0 {
		doc = doc.DeepCopy()
	}
	for i, value := range values {
		if unstructured.SetNestedField(doc.Object, value, a.item.handOver[i]...) != nil {
			return nil, fmt.Errorf("%w: %s cannot be handed over", ErrInvalid, a.item.HandOver[i])
		}
	}
	return doc, nil
}

// contents returns the whole child, which takes a read if only its metadata is
// cached. If that gets a later version, the write that follows loses its race.
func (a *application) contents(ctx context.Context) (map[string]any, error) {
	if _, partial := a.live.Object.(*metav1.PartialObjectMetadata); !partial {
		return intent.Contents(a.live.Object)
	}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(a.kind.gvk)
	err := a.client.Get(ctx, a.key.NamespacedName, stored)
	return stored.Object, apierror.Refused(err)
}

func (a *application) recreate(ctx context.Context, immutable error) (Action, error) {
	if err := a.replaceable(ctx, immutable); err != nil {
		return Failed, err
	}
	if err := a.ownerCheck.requireCurrent(ctx); err != nil {
		return Failed, err
	}
	propagation := metav1.DeletePropagationBackground
	if a.item.KeepPods {
		propagation = metav1.DeletePropagationOrphan
	}
	if a.keptByHand(a.live) { // so is its replacement
		a.setMark(marks.Prune, a.marks.Get(a.live, marks.Prune))
	}
	if err := a.delete(ctx, propagation); err != nil {
		return Failed, err
	}
	return Recreated, a.create(ctx)
}

// replaceable checks that a deletion loses nothing, and tries the creation in a dry
// run. The server finds that the name is taken only after admission has passed.
func (a *application) replaceable(ctx context.Context, immutable error) error {
	doc, err := a.docWith(a.initial)
	if err != nil {
		return err
	}
	var stored map[string]any
	if !holdsData(a.kind.gvk) {
		if stored, err = a.contents(ctx); err != nil {
			return err
		}
	}
	child := a.item.Child
	if a.keptByHand(a.live) {
		child.Prune = PruneNever
	}
	if err := recreatable(child, doc, stored, a.live.Readiness.OldPods); err != nil {
		return fmt.Errorf("it is not re-created, since %w: %w", err, immutable)
	}
	err = a.client.Create(ctx, doc, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("it is not re-created, since its replacement is refused: %w", refusal.Redacted(apierror.Refused(err)))
	}
	return nil
}
