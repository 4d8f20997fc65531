package children

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/children/internal/volumes"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

var errReplacing = errors.New("it is being replaced for the new size of its claims, while its Pods run on")

// placeholderOf names the object that stores a set's replacement. It is a StatefulSet too,
// so finding it takes no request and no other right, and the watch shows it before the set goes.
func placeholderOf(set store.Key) store.Key {
	set.Name = volumes.PlaceholderName(set.Name)
	return set
}

// admitted returns what the server would store for a placeholder with those sizes, which a
// webhook may cap or round. A dry run under a name that is taken would return nothing.
func (g growth) admitted(ctx context.Context, stored *unstructured.Unstructured, sizes volumes.Sizes) (*appsv1.StatefulSet, error) {
	doc, err := volumes.Replacement{}.Placeholder(g.pass.applier.marks, volumes.WithSizes(stored, sizes))
	if err != nil {
		return nil, err
	}
	doc.SetName(doc.GetName() + "-try")
	if err := g.pass.applier.client.Create(ctx, doc, client.DryRunAll); err != nil {
		failure := fmt.Errorf("try its placeholder: %w", refusal.Redacted(apierror.Refused(err)))
		if refusal.Invalid(err) != nil {
			failure = fmt.Errorf("%w: %w", ErrInvalid, failure)
		}
		return nil, failure
	}
	return volumes.Typed(doc)
}

// replace makes the writes of a growth up to the deletion of the set. Resume makes the others.
func (g growth) replace(ctx context.Context, stored *unstructured.Unstructured, set *appsv1.StatefulSet, r volumes.Replacement, resizes []volumes.Resize) error {
	if err := g.pass.own.requireCurrent(ctx); err != nil {
		return err
	}
	if err := g.create(ctx, r, client.DryRunAll); err != nil {
		return err
	}
	pods, err := g.pods(ctx, set)
	if err != nil {
		return err
	}
	if err := g.save(ctx, stored, r); err != nil {
		return fmt.Errorf("write its placeholder %s: %w", g.placeholder.key.Name, err)
	}
	// Orphans would run for ever if the owner were deleted now.
	for _, pod := range pods {
		if !metav1.IsControlledBy(&pod, set) || marks.Refers(&pod, g.placeholder.live.GetUID()) {
			continue
		}
		if err := g.refer(ctx, &pod, g.placeholder.live, false); err != nil {
			return err
		}
	}
	if err := g.resize(ctx, resizes); err != nil {
		return err
	}
	return g.set.delete(ctx, metav1.DeletePropagationOrphan)
}

func (g growth) save(ctx context.Context, stored *unstructured.Unstructured, r volumes.Replacement) error {
	doc, err := r.Placeholder(g.pass.applier.marks, stored)
	if err != nil {
		return err
	}
	doc.SetResourceVersion("1") // which can only create
	if live := g.placeholder.live; live != nil {
		if g.pass.own.relation(g.placeholder.key, live) != marks.Own || live.GetDeletionTimestamp() != nil {
			return ErrNameTaken
		}
		doc.SetResourceVersion(live.GetResourceVersion())
	}
	return g.placeholder.applyDoc(ctx, doc)
}

// create leaves it to a read to show who has the name, if that is taken.
func (g growth) create(ctx context.Context, r volumes.Replacement, opts ...client.CreateOption) error {
	err := g.pass.applier.client.Create(ctx, r.Set.DeepCopy(), opts...)
	if err != nil && !refusal.NameTaken(err) {
		return fmt.Errorf("create its replacement: %w", refusal.Redacted(apierror.Refused(err)))
	}
	return nil
}

// resume takes up a replacement from what the server has, and reports whether it has finished one.
func (g growth) resume(ctx context.Context) (replaced bool, err error) {
	if g.placeholder.live == nil || g.pass.plan {
		return false, nil
	}
	err = g.set.untilCurrent(ctx, func() error {
		if err := errors.Join(g.placeholder.refresh(ctx), g.set.refresh(ctx)); err != nil {
			return err
		}
		if !resumable(g.placeholder) {
			return nil
		}
		r, err := volumes.StoredIn(g.pass.applier.marks, g.placeholder.live)
		if err != nil {
			return err
		}
		if g.set.live == nil {
			if err := g.create(ctx, r); err != nil {
				return err
			}
			if err := g.set.refresh(ctx); err != nil {
				return err
			}
		}
		switch {
		case g.set.live == nil || g.set.live.GetDeletionTimestamp() != nil:
			return errReplacing
		case g.set.live.GetUID() == r.Of && g.stillWanted(r):
			return nil // it starts again
		}
		replaced = g.pass.applier.marks.Get(g.set.live, marks.Growing) == string(r.Of)
		return g.finish(ctx, r, replaced)
	})
	return replaced, err
}

func resumable(placeholder *request) bool {
	live := placeholder.live
	return live != nil && live.GetDeletionTimestamp() == nil && placeholder.own.relation(placeholder.key, live) >= marks.Likely
}

func (g growth) stillWanted(r volumes.Replacement) bool {
	_, wanted, listErr := g.listed()
	set, err := volumes.Typed(r.Set)
	return listErr == nil && err == nil && len(wanted) == len(volumes.SizesOf(set)) && len(wanted.Changed(volumes.SizesOf(set))) == 0 &&
		!g.item.handsOver("spec", "volumeClaimTemplates") && g.pass.own.owner.GetDeletionTimestamp() == nil
}

// finish deletes the placeholder once that takes no Pod with it.
func (g growth) finish(ctx context.Context, r volumes.Replacement, replaced bool) error {
	_, set, err := g.read(ctx)
	if err != nil {
		return err
	}
	pods, err := g.pods(ctx, set)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return marks.Refers(&pod, g.placeholder.live.GetUID()) && !metav1.IsControlledBy(&pod, set) && pod.DeletionTimestamp == nil
	}) {
		return errReplacing
	}
	if replaced {
		if err := g.restore(ctx, r, set); err != nil {
			return err
		}
	}
	return g.placeholder.delete(ctx, metav1.DeletePropagationBackground)
}

// restore gives the copy what a creation cannot.
func (g growth) restore(ctx context.Context, r volumes.Replacement, set *appsv1.StatefulSet) error {
	// The server gives all fields to the creator, so none that the list drops would be removed.
	if err := g.set.setEntries(ctx, r.Set.GetManagedFields()); err != nil {
		return err
	}
	if len(r.Claims) == 0 {
		return nil
	}
	claims, err := g.pass.applier.claims(ctx, set)
	for _, c := range claims { // the set's controller looks only at those that have a Pod
		if err == nil && c.Idle && slices.Contains(r.Claims, c.UID) && metav1.GetControllerOfNoCopy(c) == nil {
			err = g.refer(ctx, c.PersistentVolumeClaim, set, true)
		}
	}
	return err
}

func (g growth) pods(ctx context.Context, set *appsv1.StatefulSet) ([]corev1.Pod, error) {
	var pods corev1.PodList
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err == nil {
		err = g.pass.applier.client.List(ctx, &pods, client.InNamespace(set.Namespace), client.MatchingLabelsSelector{Selector: selector})
	}
	if err != nil {
		return nil, fmt.Errorf("list its Pods: %w", apierror.Refused(err))
	}
	return pods.Items, nil
}

// refer adds an owner reference to a StatefulSet.
func (g growth) refer(ctx context.Context, obj client.Object, to metav1.Object, controller bool) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {UID: obj.GetUID(), OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "StatefulSet", Name: to.GetName(), UID: to.GetUID(), Controller: &controller},
	}}})
	if err == nil {
		err = g.pass.applier.client.Patch(ctx, obj, client.RawPatch(types.StrategicMergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("give %s an owner: %w", obj.GetName(), refusal.Redacted(apierror.Refused(err)))
	}
	return nil
}
