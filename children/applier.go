package children

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// Applier manages the children of one kind of owner. It is safe for concurrent
// use with different owners.
type Applier struct {
	client  client.Client // it has no cache
	kinds   kinds
	manager string
	marks   marks.Scheme
	seed    maphash.Seed
	dryRun  bool // that of the manager's client

	versions  versions
	store     *store.Store
	watches   *watches
	repeats   repeats
	awaited   awaited
	counters  counters
	announcer announcer

	// snapshot is set by NewDirect. It returns the Applier for one call.
	snapshot func(context.Context) (*Applier, error)

	mayNotBlock      atomic.Bool // the operator lacks the right to set blockOwnerDeletion
	mayNotListClaims atomic.Bool
}

// New returns an Applier for owners of the kind of owner, which is an empty
// object. Mgr is usually a manager. Its server must already serve Options.Kinds.
// Pass [Applier.Source] to the owner's controller.
func New(mgr cluster.Cluster, owner client.Object, opts Options) (*Applier, error) {
	return newApplier(mgr, owner, opts, maphash.MakeSeed())
}

func newApplier(mgr cluster.Cluster, owner client.Object, opts Options, seed maphash.Seed) (*Applier, error) {
	a := &Applier{
		manager: opts.fieldManager(), seed: seed,
		repeats: repeats{writes: map[repeatKey]repeat{}}, awaited: awaited{versions: map[types.UID]string{}},
	}
	if err := a.setUp(mgr, owner, opts); err != nil {
		return nil, fmt.Errorf("children of %T: %w", owner, err)
	}
	return a, nil
}

func (a *Applier) setUp(mgr cluster.Cluster, owner client.Object, opts Options) (err error) {
	if mgr == nil {
		return errors.New("the manager is nil")
	}
	if err := opts.validate(); err != nil {
		return err
	}
	// The manager's own client may start an informer for each kind that it writes.
	a.client, err = client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: a.manager,
	})
	if err != nil {
		return err
	}
	ownerKind, err := newKind(a.client, owner, false)
	if err != nil {
		return fmt.Errorf("the owner: %w", err)
	}
	a.dryRun = isDryRun(mgr.GetClient(), ownerKind.gvk)
	a.marks = marks.Scheme{
		Domain: opts.Domain, Labels: maps.Clone(opts.MatchLabels), OwnerKind: ownerKind.gvk, OwnerNamespaced: ownerKind.namespaced,
		Managers: append([]string{a.manager}, opts.FormerFieldManagers...),
	}
	a.versions = versions{marks: a.marks, manager: a.manager, seed: a.seed}
	if a.versions.selector, err = a.marks.Selector(); err != nil {
		return fmt.Errorf("Options.MatchLabels: %w", err)
	}
	if a.kinds, err = newKinds(a.client, opts, opts.namespaces(mgr)); err != nil {
		return err
	}
	if a.counters, err = newCounters(opts.Registerer, strings.ToLower(ownerKind.gvk.Kind)); err != nil {
		return err
	}
	if opts.Recorder == nil {
		opts.Recorder = mgr.GetEventRecorder(strings.ToLower(ownerKind.gvk.Kind))
	}
	a.announcer = announcer{opts.Recorder, a.kinds, cache.NewExpiring()}
	a.store = store.New(func(owner types.NamespacedName) { a.watches.requeue(owner, 0) })
	a.watches, err = newWatches(mgr, a.kinds, a.versions, a.store, func() {
		a.repeats.expire(time.Now())
		a.awaited.expire()
	})
	return err
}

// Source returns the watches of the children. Pass it to WatchesRawSource of the
// owner's controller, in place of Owns. It requeues an owner when a child is
// edited or deleted, or its readiness changes, but not for the Applier's own
// writes. The other methods work once that controller has started.
func (a *Applier) Source() source.SyncingSource { return a.watches }

// Apply makes the children of owner match list, which must be complete.
//
// The state is nil if the call was refused before any write, as for a mistake in
// the list, which is [ErrInvalid]. Otherwise it has a result for each child, and
// the error joins those of the children that failed. A failure does not stop the
// rest of its stage. Children that have left the list are deleted only if none
// failed or is waiting.
func (a *Applier) Apply(ctx context.Context, owner client.Object, list []Child) (State, error) {
	p, err := a.newPass(ctx, owner)
	if err != nil {
		return nil, err
	}
	return p.run(ctx, list)
}

// Plan says what Apply would do, as if each stage were ready, and writes nothing.
// It reads each child that seems to be missing, and tries each change in a dry
// run to find immutable fields.
func (a *Applier) Plan(ctx context.Context, owner client.Object, list []Child) (State, error) {
	p, err := a.newPass(ctx, owner)
	if err != nil {
		return nil, err
	}
	p.plan = true
	return p.run(ctx, list)
}

// Read gets the child that obj names from the server, in one request. It is the
// way to learn what a Secret or ConfigMap with [Child.Once] holds. The error is
// [ErrNameTaken] if the object is not owner's, and obj is then left as it was.
func (a *Applier) Read(ctx context.Context, owner, obj client.Object) error {
	p, err := a.newPass(ctx, owner)
	if err != nil {
		return err
	}
	t, _, err := p.applier.kinds.locate(obj, owner)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	stored := emptyLike(obj, t.kind.gvk)
	if err := a.client.Get(ctx, t.key.NamespacedName, stored); err != nil {
		return err
	}
	if p.own.relation(t.key, stored) < marks.Likely {
		return fmt.Errorf("%s: %w", t.result().name(), ErrNameTaken)
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(stored).Elem())
	return nil
}

// Prune deletes the children of owner that are not in keep, and applies nothing.
// Only the kinds, namespaces and names in keep count. Use it when a child must go
// although the others cannot be built or applied at present.
func (a *Applier) Prune(ctx context.Context, owner client.Object, keep []Child) (State, error) {
	p, err := a.newPass(ctx, owner)
	if err != nil {
		return nil, err
	}
	all, err := listCheck{p.applier.kinds, a.marks, owner}.locateAll(keep)
	if err != nil {
		return nil, permanentError{err}
	}
	return p.finish(ctx, p.prune(ctx, p.unlisted(all), p.mayPrune(all)))
}

func (a *Applier) newPass(ctx context.Context, owner client.Object) (*pass, error) {
	if a.snapshot != nil {
		now, err := a.snapshot(ctx)
		if err != nil {
			return nil, err
		}
		return now.newPass(ctx, owner)
	}
	gvk, err := gvkOf(a.client, owner)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the owner: %w", err)
	case gvk.GroupKind() != a.marks.OwnerKind.GroupKind():
		return nil, fmt.Errorf("the owner is a %s, but this Applier is for %s", gvk.GroupKind(), a.marks.OwnerKind.GroupKind())
	case owner.GetUID() == "":
		return nil, errors.New("the owner has no UID; pass the object that you read from the cluster")
	case !a.watches.synced.Load():
		return nil, errors.New("the watches of the children have not synced; pass the Applier's Source to WatchesRawSource of the controller, or use NewDirect in a test that has none")
	}
	return &pass{applier: a, own: &ownership{applier: a, owner: owner}, plan: a.dryRun}, nil
}
