package handler

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Ref names a referenced object, which need not exist. Namespace is empty for
// a cluster-scoped kind.
type Ref struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// Tracker records which objects refer to which, so that a change to a
// referenced object wakes exactly its referrers. Use one for each controller.
//
// The zero value is ready for use. A Tracker is safe for concurrent use and
// must not be copied.
type Tracker struct {
	mu        sync.RWMutex
	referrers map[types.NamespacedName]*referrerEntry
	kinds     map[schema.GroupKind]*kindIndex
}

// Set replaces the references of referrer. Their order and repeats do not
// matter, and Set neither allocates nor blocks readers if they are unchanged.
//
// Call it before reading the referenced objects: a change between an earlier
// read and Set would wake nobody.
func (t *Tracker) Set(referrer types.NamespacedName, refs ...Ref) {
	if t.holds(referrer, refs) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(referrer)
	if len(refs) > 0 {
		t.add(referrer, refs)
	}
}

// Forget drops all that is held for referrer. Call it when referrer is gone.
func (t *Tracker) Forget(referrer types.NamespacedName) {
	t.Set(referrer)
}

// Referrers returns a request for each object that refers to ref, in no
// particular order. The caller owns the slice.
func (t *Tracker) Referrers(ref Ref) []reconcile.Request {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.referrersOf(ref).requests()
}

// Handler returns a handler that wakes the referrers of each object it is
// given, taking the object to be of the given kind. It reads only names, so it
// suits the builder's WatchesMetadata as well as Watches. Initial-list and
// resync events have low priority.
//
// The builder's WithEventFilter applies to this watch too, and a generation
// filter hides every change to a Secret or ConfigMap. Put such a filter on For.
func (t *Tracker) Handler(kind schema.GroupKind) ctrlhandler.EventHandler {
	return ctrlhandler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return t.Referrers(Ref{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()})
	})
}

// holds reports whether refs, as a set, is what is recorded for referrer.
func (t *Tracker) holds(referrer types.NamespacedName, refs []Ref) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	entry := t.referrers[referrer]
	if entry == nil {
		return len(refs) == 0
	}
	if slices.EqualFunc(entry.links, refs, link.is) {
		return true
	}
	for _, ref := range refs {
		if !t.referrersOf(ref).has(entry) {
			return false
		}
	}
	for _, l := range entry.links {
		if !slices.ContainsFunc(refs, l.is) {
			return false
		}
	}
	return true
}

func (t *Tracker) referrersOf(ref Ref) referrerSet {
	index := t.kinds[ref.Kind]
	if index == nil {
		return referrerSet{}
	}
	return index.objects[ref.key()]
}

func (t *Tracker) add(referrer types.NamespacedName, refs []Ref) {
	if t.referrers == nil {
		t.referrers = map[types.NamespacedName]*referrerEntry{}
		t.kinds = map[schema.GroupKind]*kindIndex{}
	}
	entry := &referrerEntry{name: referrer, links: make([]link, 0, len(refs))}
	t.referrers[referrer] = entry
	for _, ref := range refs {
		index := t.kinds[ref.Kind]
		if index == nil {
			index = &kindIndex{kind: ref.Kind, objects: map[types.NamespacedName]referrerSet{}}
			t.kinds[ref.Kind] = index
		}
		if set := index.objects[ref.key()]; !set.has(entry) {
			index.objects[ref.key()] = set.with(entry)
			entry.links = append(entry.links, link{index: index, object: ref.key()})
		}
	}
}

// remove also lets go of every map that it empties, since a Go map never
// returns its memory.
func (t *Tracker) remove(referrer types.NamespacedName) {
	entry := t.referrers[referrer]
	if entry == nil {
		return
	}
	for _, l := range entry.links {
		if set := l.index.objects[l.object].without(entry); set.len() > 0 {
			l.index.objects[l.object] = set
			continue
		}
		delete(l.index.objects, l.object)
		if len(l.index.objects) == 0 {
			delete(t.kinds, l.index.kind)
		}
	}
	delete(t.referrers, referrer)
	if len(t.referrers) == 0 {
		t.referrers, t.kinds = nil, nil
	}
}

func (r Ref) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// referrerEntry is one referrer with its distinct references.
type referrerEntry struct {
	name  types.NamespacedName
	links []link
}

// kindIndex holds the referrers of every referenced object of one kind.
type kindIndex struct {
	kind    schema.GroupKind
	objects map[types.NamespacedName]referrerSet
}

// link is a Ref that shares its kind with all others of that kind.
type link struct {
	index  *kindIndex
	object types.NamespacedName
}

func (l link) is(ref Ref) bool {
	return l.object == ref.key() && l.index.kind == ref.Kind
}

// referrerSet holds the referrers of one object. Most objects have one, which
// needs no map.
type referrerSet struct {
	one  *referrerEntry
	more map[*referrerEntry]struct{}
}

func (s referrerSet) len() int {
	if s.one == nil {
		return len(s.more)
	}
	return 1 + len(s.more)
}

func (s referrerSet) has(entry *referrerEntry) bool {
	_, ok := s.more[entry]
	return ok || s.one == entry
}

func (s referrerSet) with(entry *referrerEntry) referrerSet {
	switch {
	case s.one == nil:
		s.one = entry
	case s.more == nil:
		s.more = map[*referrerEntry]struct{}{entry: {}}
	default:
		s.more[entry] = struct{}{}
	}
	return s
}

func (s referrerSet) without(entry *referrerEntry) referrerSet {
	if s.one == entry {
		s.one = nil
	}
	delete(s.more, entry)
	if len(s.more) == 0 {
		s.more = nil
	}
	return s
}

func (s referrerSet) requests() []reconcile.Request {
	if s.len() == 0 {
		return nil
	}
	requests := make([]reconcile.Request, 0, s.len())
	if s.one != nil {
		requests = append(requests, reconcile.Request{NamespacedName: s.one.name})
	}
	for entry := range s.more {
		requests = append(requests, reconcile.Request{NamespacedName: entry.name})
	}
	return requests
}
