package children

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
	"github.com/reconcilekit/reconcilekit/children/internal/volumes"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// prepareSet comes before a child is created. It leaves a StatefulSet to the growth that is
// replacing it, and marks one whose claims exist, and are too small.
func (w writer) prepareSet(ctx context.Context) error {
	if !isStatefulSet(w.child.key) {
		return nil
	}
	a := w.child.applier
	set, _ := volumes.Typed(w.doc.body) // the creation reports a mistake
	if len(set.Spec.VolumeClaimTemplates) == 0 || set.Spec.Selector == nil || a.mayNotListClaims.Load() {
		return nil
	}
	claims, err := a.claims(ctx, set)
	if apierrors.IsForbidden(err) {
		a.mayNotListClaims.Store(true)
		return nil
	}
	if len(claims) == 0 {
		return err
	}
	if volumes.TooSmall(claims, volumes.SizesOf(set)) && w.child.own.owner.GetDeletionTimestamp() == nil {
		w.doc.setMark(marks.Growing, "true")
	}
	// Another replica may have begun a growth that the cache has yet to show.
	placeholder := &request{target: target{w.child.kind, placeholderOf(w.child.key)}, applier: a, own: w.child.own}
	if err = placeholder.refresh(ctx); err == nil && resumable(placeholder) && placeholder.live.Watched {
		return errReplacing
	}
	return err
}

func (a *Applier) claims(ctx context.Context, set *appsv1.StatefulSet) ([]volumes.Claim, error) {
	var all corev1.PersistentVolumeClaimList
	if err := a.client.List(ctx, &all, client.InNamespace(set.Namespace)); err != nil {
		return nil, fmt.Errorf("list its claims: %w", apierror.Refused(err))
	}
	return volumes.ClaimsOf(set, all.Items), nil
}

// checkResizes returns the claims, and their changes once all have passed a dry run.
func (g growth) checkResizes(ctx context.Context, set *appsv1.StatefulSet, wanted volumes.Sizes) ([]volumes.Claim, []volumes.Resize, error) {
	old, unfinished := volumes.SizesOf(set), g.pass.applier.marks.Get(set, marks.Growing) != ""
	// What is wrong whatever the claims are takes no right to list them.
	if _, err := volumes.Resizes(nil, old, wanted, unfinished); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	claims, err := g.pass.applier.claims(ctx, set)
	if err != nil {
		return nil, nil, err
	}
	resizes, err := volumes.Resizes(claims, old, wanted, unfinished)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return claims, resizes, g.resize(ctx, resizes, client.DryRunAll)
}

// resize pins each write, or it could lower a request that someone has just raised.
func (g growth) resize(ctx context.Context, resizes []volumes.Resize, opts ...client.PatchOption) error {
	for _, r := range resizes {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"resources":{"requests":{"storage":%q}}}}`, r.ResourceVersion, &r.Size)
		err := g.pass.applier.client.Patch(ctx, r.DeepCopy(), client.RawPatch(types.MergePatchType, patch), opts...)
		if err == nil {
			continue
		}
		failure := fmt.Errorf("claim %s cannot be resized to %s: %w", r.Name, &r.Size, refusal.Redacted(apierror.Refused(err)))
		switch {
		case apierrors.IsConflict(err):
			return staleError{failure}
		case refusal.Invalid(err) != nil, strings.Contains(err.Error(), "must support resize"): // only its words tell that 403 from others
			return fmt.Errorf("%w: %w", ErrInvalid, failure)
		}
		return failure
	}
	return nil
}

// capacity judges the claims of a set with the mark Growing, and removes that once they have
// grown. It resizes those that were bound or made too late for the start of the growth.
func (g growth) capacity(ctx context.Context) (Readiness, error) {
	if g.set.live == nil {
		return Readiness{Message: "it has been deleted"}, nil
	}
	// Only a new spec can give a Pod to the claims that are postponed.
	postponedMark := func() string { return fmt.Sprint("after generation ", g.set.live.GetGeneration()) }
	if mark := g.pass.applier.marks.Get(g.set.live, marks.Growing); mark == "" || mark == postponedMark() {
		return Readiness{Ready: true}, nil
	}
	_, set, err := g.read(ctx)
	if err != nil {
		return Readiness{}, err
	}
	sizes := volumes.SizesOf(set)
	claims, resizes, err := g.checkResizes(ctx, set, sizes)
	if err == nil && !g.pass.plan {
		err = g.resize(ctx, resizes)
	}
	if err != nil {
		return Readiness{}, err
	}
	verdict, postponed := volumes.Progress(claims, sizes)
	if !verdict.Ready || g.pass.plan {
		g.poll()
		return Readiness{verdict.Ready, verdict.Stalled, verdict.Message}, nil
	}
	var mark *string
	if postponed {
		mark = new(postponedMark())
	}
	return Readiness{Ready: true}, g.set.setMetadata(ctx, metadata{Annotations: map[string]*string{g.pass.applier.marks.Key(marks.Growing): mark}})
}
