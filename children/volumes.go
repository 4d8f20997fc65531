package children

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/children/internal/volumes"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// growth is the apply of one StatefulSet, whose claim templates may have new sizes.
type growth struct {
	pass             *pass
	item             *item
	earlier          State
	set, placeholder *request
}

func isStatefulSet(key store.Key) bool {
	return key.Kind == schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
}

func (p *pass) growth(it *item, earlier State) growth {
	key := placeholderOf(it.key)
	return growth{p, it, earlier, p.request(it.target, nil), p.request(target{it.kind, key}, p.applier.store.Get(key).Version)}
}

// resumeGrowth is for a child that is not applied. Its Pods must not stay orphans for that.
func (p *pass) resumeGrowth(ctx context.Context, it *item) error {
	if !isStatefulSet(it.key) {
		return nil
	}
	g := p.growth(it, nil)
	if _, err := g.resume(ctx); !errors.Is(err, errReplacing) {
		return err
	}
	g.poll()
	return nil
}

// applyWithVolumes is apply, with what a StatefulSet's claims need before and after it.
func (p *pass) applyWithVolumes(ctx context.Context, it *item, earlier State) Result {
	if !isStatefulSet(it.key) {
		return p.apply(ctx, it, earlier)
	}
	g := p.growth(it, earlier)
	replaced, err := g.resume(ctx)
	if errors.Is(err, errReplacing) {
		return g.wait(errReplacing.Error())
	} else if err != nil {
		return it.outcome(Failed, nil, err)
	}
	r := g.apply(ctx)
	if errors.Is(r.Err, errReplacing) { // the store now has the placeholder
		return g.wait(errReplacing.Error())
	}
	if replaced && r.settled() {
		r.Action = Recreated
	}
	return r
}

// apply lets the server say whether the templates have changed, since only it knows what
// defaults and webhooks make of them. Recreate must not answer a new size.
func (g growth) apply(ctx context.Context) Result {
	recreate := g.item.Recreate
	if g.item.handsOver("spec", "volumeClaimTemplates") || recreate && !g.hasTemplates() {
		return g.withCapacity(ctx, g.pass.apply(ctx, g.item, g.earlier))
	}
	g.item.Recreate = false
	r := g.pass.apply(ctx, g.item, g.earlier)
	g.item.Recreate = recreate
	if !isImmutable(r.Err) {
		return g.withCapacity(ctx, r)
	}
	refused := r
	err := g.set.untilCurrent(ctx, func() (err error) {
		r, err = g.change(ctx, refused)
		return err
	})
	if err != nil {
		return g.item.outcome(Failed, nil, err)
	}
	return r
}

// change answers an apply that was refused for an immutable field.
func (g growth) change(ctx context.Context, refused Result) (Result, error) {
	listed, wanted, err := g.listed()
	if err != nil || len(wanted) == 0 {
		return refused, err
	}
	stored, set, err := g.read(ctx)
	if err != nil {
		return refused, err
	}
	old := volumes.SizesOf(set)
	if wanted = wanted.Changed(old); len(wanted) == 0 {
		return g.recreate(ctx, refused)
	}
	admitted, err := g.admitted(ctx, stored, wanted)
	if err != nil {
		return refused, err
	}
	sizes := volumes.SizesOf(admitted).Changed(old)
	if len(sizes) == 0 {
		return g.recreate(ctx, refused)
	}
	if err := volumes.Disturbed(g.pass.applier.marks, set, admitted); err != nil {
		return refused, fmt.Errorf("%w: its claims cannot grow, since %w", ErrInvalid, err)
	}
	// The rest of the change must be possible too, since an apply that fails changes nothing.
	rest, plan := *g.item, *g.pass
	rest.Object, plan.plan = volumes.WithSizes(listed, old), true
	r := plan.apply(ctx, &rest, g.earlier)
	if !r.settled() {
		return r, nil
	}
	claims, resizes, err := g.checkResizes(ctx, set, sizes)
	if err != nil {
		return r, err
	}
	replacement := volumes.Replace(g.pass.applier.marks, stored, set, wanted, claims)
	wait := func(message string) (Result, error) { // the rest of the change may be what ends the wait
		if r = g.pass.apply(ctx, &rest, g.earlier); r.settled() {
			r = g.wait(message)
		}
		return r, nil
	}
	switch {
	case g.pass.own.owner.GetDeletionTimestamp() != nil: // it is only kept in repair
		return g.pass.apply(ctx, &rest, g.earlier), nil
	case volumes.Partitioned(set):
		return wait("its claims cannot grow while a partition holds Pods at an earlier revision")
	case g.pass.plan:
		g.item.wouldRoll = rest.wouldRoll
		r.Action, r.Readiness = Recreated, Readiness{Message: "its claims have yet to grow"}
		return r, g.create(ctx, replacement, client.DryRunAll)
	case r.Action == Adopted || g.pass.own.relation(g.item.key, stored) != marks.Own:
		return wait("it is adopted before its claims grow")
	}
	if err := g.replace(ctx, stored, set, replacement, resizes); err != nil {
		return r, err
	}
	return g.wait(errReplacing.Error()), nil
}

// recreate is for another immutable field. It waits for a growth, whose mark it would lose.
func (g growth) recreate(ctx context.Context, refused Result) (Result, error) {
	if !g.item.Recreate {
		return refused, nil
	}
	verdict, err := g.capacity(ctx)
	if err != nil || !verdict.Ready {
		r := g.item.outcome(Waiting, g.set.live, nil)
		r.Readiness = verdict
		return r, err
	}
	return g.withCapacity(ctx, g.pass.apply(ctx, g.item, g.earlier)), nil
}

// withCapacity holds back the readiness of a set whose claims have yet to grow.
func (g growth) withCapacity(ctx context.Context, r Result) Result {
	if !r.settled() || r.Object == nil || g.pass.applier.marks.Get(r.Object, marks.Growing) == "" {
		return r
	}
	g.set.live = &store.Version{Object: r.Object}
	var verdict Readiness
	err := g.set.untilCurrent(ctx, func() (err error) {
		verdict, err = g.capacity(ctx)
		return err
	})
	if err != nil {
		return g.item.outcome(Failed, nil, err)
	}
	if !verdict.Ready && !r.Stalled {
		r.Readiness = verdict
	}
	return r
}

// listed returns the set as the list has it.
func (g growth) listed() (*unstructured.Unstructured, volumes.Sizes, error) {
	doc, err := g.item.kind.converter.Of(g.item.Object, g.item.kind.gvk)
	if err != nil {
		return nil, nil, err
	}
	set, err := volumes.Typed(doc.Unstructured)
	return doc.Unstructured, volumes.SizesOf(set), err
}

func (g growth) hasTemplates() bool {
	if set, typed := g.item.Object.(*appsv1.StatefulSet); typed {
		return len(set.Spec.VolumeClaimTemplates) > 0
	}
	_, sizes, _ := g.listed() // the apply reports a mistake
	return len(sizes) > 0
}

// read gets the whole set, whatever is cached of it, and pins the next write to that version.
func (g growth) read(ctx context.Context) (*unstructured.Unstructured, *appsv1.StatefulSet, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(g.item.kind.gvk)
	if err := g.pass.applier.client.Get(ctx, g.item.key.NamespacedName, stored); err != nil {
		return nil, nil, fmt.Errorf("read it: %w", apierror.Refused(err))
	}
	g.set.live = &store.Version{Object: stored}
	set, err := volumes.Typed(stored)
	return stored, set, err
}

func (g growth) wait(message string) Result {
	g.poll()
	r := g.item.outcome(Waiting, g.pass.applier.store.Get(g.item.key).Version, nil)
	r.Readiness = Readiness{Message: message}
	return r
}

// poll requeues the owner, since claims and Pods are not watched. The age of the set,
// which a growth makes anew, gives a back-off that needs no memory.
func (g growth) poll() {
	delay := time.Second
	if g.set.live != nil {
		delay = min(max(time.Since(g.set.live.GetCreationTimestamp().Time)/2, delay), 30*time.Second)
	}
	if !g.pass.plan {
		g.pass.applier.watches.requeue(client.ObjectKeyFromObject(g.pass.own.owner), delay)
	}
}
