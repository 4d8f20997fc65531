package children

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/served"
)

// presence says whether the children of a kind can be applied.
type presence int

const (
	present  presence = iota
	starting          // it may be installed, but is not watched yet
	absent
)

// skip is the result of a child whose kind is not present.
func (it *item) skip() Result {
	r := it.result()
	r.Action, r.Message = Waiting, errNotWatched.Error()
	if it.presence == absent {
		r.Action, r.Readiness = Skipped, Readiness{Ready: true, Message: "its kind is not installed"}
	}
	return r
}

// optional is the state of one of Options.OptionalKinds.
type optional struct {
	missed chan struct{} // its watch has got a NotFound
	known  chan struct{} // closed after the first look

	mu      sync.Mutex
	is      presence
	waiting sets.Set[types.NamespacedName] // the owners to requeue when that changes

	// These belong to follow.
	learnt bool
	alive  int // how many of the waiting owners existed when that was last checked
}

func newOptional() *optional {
	return &optional{missed: make(chan struct{}, 1), known: make(chan struct{}), is: starting, waiting: sets.New[types.NamespacedName]()}
}

// Name and Done make it a DoneChecker of the first look.
func (o *optional) Name() string          { return "an optional kind" }
func (o *optional) Done() <-chan struct{} { return o.known }

// presenceFor has owner requeued when an answer other than present changes. O may be nil.
func (o *optional) presenceFor(owner client.Object) presence {
	if o == nil {
		return present
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.is != present {
		o.waiting.Insert(client.ObjectKeyFromObject(owner))
	}
	return o.is
}

func (o *optional) get() (is presence, waiting int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.is, len(o.waiting)
}

func (o *optional) set(is presence, requeue func(types.NamespacedName, time.Duration)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.is = is
	for owner := range o.waiting {
		requeue(owner, 0)
	}
	clear(o.waiting)
}

// doubt has discovery asked again. O may be nil.
func (o *optional) doubt() {
	if o != nil {
		select {
		case o.missed <- struct{}{}:
		default:
		}
	}
}

// follow watches an optional kind whenever it is installed, and polls discovery while it is not.
func (w *watches) follow(ctx context.Context, k *kind) {
	known := sync.OnceFunc(func() { close(k.optional.known) })
	for ctx.Err() == nil {
		err := w.adjust(ctx, k)
		known()
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Could not follow an optional kind of children", "kind", k.gvk.Kind)
		}
		var poll <-chan time.Time
		if is, _ := k.optional.get(); is != present || err != nil {
			poll = time.After(served.PollInterval)
		}
		select {
		case <-ctx.Done():
		case <-k.optional.missed:
		case <-poll:
		}
	}
}

// adjust starts or stops the watch, as discovery says.
func (w *watches) adjust(ctx context.Context, k *kind) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	api, err := discovery.NewDiscoveryClientForConfigAndClient(w.mgr.GetConfig(), w.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	mapper, err := served.Mapper(ctx, api, k.gvk)
	switch is, _ := k.optional.get(); {
	case err != nil, mapper != nil && is == present:
		return err
	case mapper == nil && is == absent:
		return w.forgetGoneOwners(ctx, k.optional)
	case mapper == nil:
		k.optional.set(absent, w.requeue)
		err = w.cache.RemoveInformer(ctx, k.newObject(client.ObjectKey{}))
		w.store.Forget(k.gvk.GroupKind())
		if meta.IsNoMatchError(err) { // it has never been watched
			return nil
		}
		return err
	}
	if err := w.startOptional(ctx, k); err != nil {
		if is, _ := k.optional.get(); is == absent { // only now, so that owners do not wait for a moment
			k.optional.set(starting, w.requeue)
		}
		return err
	}
	k.optional.set(present, w.requeue)
	return nil
}

func (w *watches) startOptional(ctx context.Context, k *kind) (err error) {
	if !k.optional.learnt {
		if k.namespaced, err = w.kinds.client.IsObjectNamespaced(k.empty); err != nil {
			return err
		}
		if err := k.learnColumns(ctx, w.mgr, w.kinds.namespaces); err != nil {
			return err
		}
		k.optional.learnt = true
	}
	w.store.Forget(k.gvk.GroupKind()) // the last events of an earlier watch may have come after its end
	synced, err := w.add(ctx, k)
	if err == nil && !toolscache.WaitFor(ctx, "", synced) {
		return ctx.Err()
	}
	return err
}

// forgetGoneOwners costs a list each time that the waiting owners have doubled.
func (w *watches) forgetGoneOwners(ctx context.Context, o *optional) error {
	const few = 1000
	if _, waiting := o.get(); waiting < 2*o.alive+few {
		return nil
	}
	o.mu.Lock()
	gone := o.waiting.Clone()
	o.mu.Unlock()
	owners := w.versions.marks.OwnerKind
	namespaces := sets.New(metav1.NamespaceAll)
	if len(w.kinds.namespaces) > 0 {
		clear(namespaces)
		for owner := range gone {
			namespaces.Insert(owner.Namespace)
		}
	}
	for namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(owners.GroupVersion().WithKind(owners.Kind + "List"))
		if err := w.kinds.client.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return err
		}
		for i := range list.Items {
			gone.Delete(client.ObjectKeyFromObject(&list.Items[i]))
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.waiting, func(owner types.NamespacedName, _ sets.Empty) bool { return gone.Has(owner) })
	o.alive = len(o.waiting)
	return nil
}
