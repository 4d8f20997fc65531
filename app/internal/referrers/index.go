// Package referrers keeps an index of which objects refer to which, from the events of an informer.
package referrers

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

// Index costs nothing until Sync is first called. It is safe for concurrent use.
type Index struct {
	// Informer returns the informer of the referring kind, and does not wait for it.
	Informer func(context.Context) (cache.Informer, error)
	// Refs returns what an object refers to, and must not panic.
	Refs func(client.Object) []handler.Ref
	// Dropped is told when a referrer refers to an object no more.
	Dropped func(referrer types.NamespacedName, ref handler.Ref)

	starting sync.Mutex
	synced   toolscache.DoneChecker

	tracker     handler.Tracker
	mu          sync.Mutex
	refs        map[types.NamespacedName][]handler.Ref
	subscribers map[handler.Ref]sets.Set[*func()]
}

// Sync returns once the index has every object that the informer had at the first call.
func (x *Index) Sync(ctx context.Context) error {
	synced, err := x.start(ctx)
	if err != nil {
		return err
	}
	select {
	case <-synced.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (x *Index) start(ctx context.Context) (toolscache.DoneChecker, error) {
	x.starting.Lock()
	defer x.starting.Unlock()
	if x.synced != nil {
		return x.synced, nil
	}
	informer, err := x.Informer(ctx)
	if err != nil {
		return nil, err
	}
	update := func(obj any) { x.set(client.ObjectKeyFromObject(obj.(client.Object)), x.Refs(obj.(client.Object))) }
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    update,
		UpdateFunc: func(_, obj any) { update(obj) },
		DeleteFunc: func(obj any) {
			if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
				x.set(name.AsNamespacedName(), nil)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	x.synced = registration.HasSyncedChecker()
	return x.synced, nil
}

// Of returns the referrers of an object, in no particular order.
func (x *Index) Of(ref handler.Ref) []reconcile.Request { return x.tracker.Referrers(ref) }

// Subscribe calls wake after each change to the referrers of ref, until cancel is called.
func (x *Index) Subscribe(ref handler.Ref, wake func()) (cancel func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.subscribers == nil {
		x.subscribers = map[handler.Ref]sets.Set[*func()]{}
	}
	if x.subscribers[ref] == nil {
		x.subscribers[ref] = sets.New[*func()]()
	}
	x.subscribers[ref].Insert(&wake)
	return func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.subscribers[ref].Delete(&wake)
		if len(x.subscribers[ref]) == 0 {
			delete(x.subscribers, ref)
		}
	}
}

// Len counts the referrers, and the objects that have subscribers.
func (x *Index) Len() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.refs) + len(x.subscribers)
}

func (x *Index) set(referrer types.NamespacedName, refs []handler.Ref) {
	dropped, wakes := x.replace(referrer, refs)
	for ref := range dropped {
		x.Dropped(referrer, ref)
	}
	for _, wake := range wakes {
		(*wake)()
	}
}

func (x *Index) replace(referrer types.NamespacedName, refs []handler.Ref) (dropped sets.Set[handler.Ref], wakes []*func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if slices.Equal(x.refs[referrer], refs) {
		return nil, nil
	}
	was, now := sets.New(x.refs[referrer]...), sets.New(refs...)
	if x.refs == nil {
		x.refs = map[types.NamespacedName][]handler.Ref{}
	}
	x.refs[referrer] = slices.Clone(refs)
	if len(refs) == 0 {
		delete(x.refs, referrer)
	}
	x.tracker.Set(referrer, refs...)
	for ref := range was.SymmetricDifference(now) {
		wakes = append(wakes, x.subscribers[ref].UnsortedList()...)
	}
	return was.Difference(now), wakes
}
