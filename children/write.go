package children

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// write carries out an action, and returns the one that it came to.
func (a *application) write(ctx context.Context, action Action) (Action, error) {
	if action == Created {
		return action, a.create(ctx)
	}
	if action == Adopted && a.wanted.Reference != nil {
		if err := a.confirmOwner(ctx); err != nil {
			return action, err
		}
	}
	if a.item.Once {
		return action, a.restoreMarks(ctx)
	}
	err := a.update(ctx, action)
	if _, immutable := errors.AsType[*ImmutableError](err); immutable {
		if a.item.Recreate {
			return a.recreate(ctx)
		}
		return action, err
	}
	resolved, clashErr := a.resolveClash(ctx, err)
	if resolved {
		return action, a.update(ctx, action)
	}
	if isStale(clashErr) {
		return action, clashErr
	}
	return action, err
}

// create is an apply that cannot touch an existing object. The server ignores the
// resourceVersion when it creates, and no stored object has this one.
func (a *application) create(ctx context.Context) error {
	doc, err := a.docWith(a.initial)
	if err != nil {
		return err
	}
	doc.SetResourceVersion("1")
	return a.patch(ctx, types.ApplyPatchType, doc.Object, client.ForceOwnership)
}

func (a *application) update(ctx context.Context, action Action) error {
	claimed, differ, err := a.entries().Claim(a.manager, a.marks.Managers, action != Repaired)
	if err == nil && differ {
		err = a.patch(ctx, types.JSONPatchType, a.pinned("/metadata/managedFields", claimed))
	}
	if err != nil {
		return err
	}
	doc, err := a.updateDoc(ctx)
	if err != nil {
		return err
	}
	return a.patch(ctx, types.ApplyPatchType, doc.Object, client.ForceOwnership)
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

// docWith copies the document, and sets fields that are handed over.
func (a *application) docWith(values map[int]any) (*unstructured.Unstructured, error) {
	doc := a.doc.DeepCopy()
	for i, value := range values {
		if unstructured.SetNestedField(doc.Object, value, a.item.handOver[i]...) != nil {
			return nil, fmt.Errorf("%w: %s cannot be handed over", ErrInvalid, a.item.HandOver[i])
		}
	}
	return doc, nil
}

// contents returns the whole child, which takes a read if only its metadata is cached.
func (a *application) contents(ctx context.Context) (map[string]any, error) {
	if _, partial := a.live.Object.(*metav1.PartialObjectMetadata); partial {
		return a.readWhole(ctx)
	}
	return intent.Contents(a.live.Object)
}

// readWhole also gets the fields that a Go type lacks. If it gets a later version
// than the live one, the write that follows loses its race.
func (a *application) readWhole(ctx context.Context) (map[string]any, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(a.kind.gvk)
	err := a.client.Get(ctx, a.key.NamespacedName, stored)
	return stored.Object, err
}

// confirmOwner guards an adoption. A deletion with the orphan policy takes the
// references off the children, and a stale owner would put them back, so that
// the garbage collector deletes them after all.
func (a *application) confirmOwner(ctx context.Context) error {
	stored := emptyLike(&metav1.PartialObjectMetadata{}, a.marks.OwnerKind)
	err := a.client.Get(ctx, client.ObjectKeyFromObject(a.owner), stored)
	if err != nil && !apierror.Gone(err) {
		return fmt.Errorf("read the owner before an adoption: %w", apierror.Refused(err))
	}
	if stored.GetUID() != a.owner.GetUID() || stored.GetDeletionTimestamp() != nil {
		return errors.New("it is not adopted, since its owner has been deleted")
	}
	return nil
}

// restoreMarks writes only the metadata of a child with Once. An apply would
// have to repeat its contents, or they would be removed.
func (a *application) restoreMarks(ctx context.Context) error {
	annotations := map[string]*string{}
	if key := a.marks.PruneKey(); a.entries().Owns(a.manager, "metadata", "annotations", key) {
		annotations[key] = nil // unless it is still wanted
	}
	for key, value := range a.wanted.Annotations {
		annotations[key] = &value
	}
	return a.patch(ctx, types.MergePatchType, map[string]any{"metadata": map[string]any{
		"resourceVersion": a.live.GetResourceVersion(),
		"labels":          a.wanted.Labels,
		"annotations":     annotations,
		"ownerReferences": a.wanted.Merged(a.live).OwnerReferences,
	}})
}

func (a *application) recreate(ctx context.Context) (Action, error) {
	if err := a.validate(ctx); err != nil {
		return Failed, fmt.Errorf("it is not re-created, since its replacement is refused: %w", err)
	}
	propagation := metav1.DeletePropagationBackground
	if a.item.KeepPods {
		propagation = metav1.DeletePropagationOrphan
	}
	if err := a.delete(ctx, propagation); err != nil {
		return Failed, err
	}
	return Recreated, a.create(ctx)
}

// validate is a dry run of a create. The server finds that the name is
// taken only after validation and admission have passed.
func (a *application) validate(ctx context.Context) error {
	doc, err := a.docWith(a.initial)
	if err != nil {
		return err
	}
	err = a.client.Create(ctx, doc, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return refusal.Redacted(apierror.Refused(err))
	}
	return nil
}

// resolveClash removes the stored fields that made an apply invalid, and reports
// whether it did. If the document itself is at fault, the server refuses this too.
func (a *application) resolveClash(ctx context.Context, applyErr error) (bool, error) {
	paths := refusal.Clashes(applyErr)
	if len(paths) == 0 {
		return false, nil
	}
	stored, err := a.readWhole(ctx)
	if err != nil {
		return false, err
	}
	resolved := runtime.DeepCopyJSON(stored)
	for _, path := range paths {
		refusal.Resolve(resolved, a.doc.DeepCopy().Object, path)
	}
	var patch []operation
	for name := range resolved {
		if !reflect.DeepEqual(resolved[name], stored[name]) {
			patch = append(patch, a.pinned("/"+name, resolved[name])...)
		}
	}
	if patch == nil {
		return false, nil
	}
	err = a.patch(ctx, types.JSONPatchType, patch)
	return err == nil, err
}
