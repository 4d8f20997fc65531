// Package store holds the newest known version of each child, whether a watch or
// the reply to a request brought it, and decides when an owner is requeued.
package store

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// Key names a child.
type Key = marks.Name

// Version is one version of a child. It is never modified.
type Version struct {
	client.Object
	// OwnerID is what [Store.Owned] finds it by, and Owner is whom it requeues.
	OwnerID string
	Owner   types.NamespacedName
	// Watched says that it has the labels that the watches select.
	Watched bool
	// Digest changes with anything that may call for a write.
	Digest    uint64
	Readiness readiness.Result
	// Status is a hash of the status, if each change of that requeues the owner.
	Status uint64
	// Data has a hash of each value of a Secret, which means nothing outside this process.
	Data map[string]uint64
	// Values are those of a Secret with the mark Derived, and otherwise nil.
	Values map[string][]byte
}

// Checked says that a child was found to match what the list asked for.
type Checked struct {
	UID types.UID
	// Input is a hash of the list's child, and Digest that of the stored one.
	Input, Digest uint64
	// Data is a hash of the data that the list gave a Secret.
	Data uint64
	// Restarts ties each value of RestartOn to the data that it stands for.
	Restarts map[string]string
	// Fingerprint and HeldTemplate are those marks of a workload whose roll-out can be held.
	Fingerprint, HeldTemplate string
	// Holds, if it is set, tests later versions for what their Digest does not show.
	// Once it fails, the owner is requeued and this Digest is zero.
	Holds func(*Version) bool
}

// Known is what the store knows of a child.
type Known struct {
	// Version is nil if the child is not known to exist.
	Version *Version
	// Unsure says that the watch may never correct Version. Only a read can.
	Unsure bool
	// Checked is the last value given to [Store.Check].
	Checked Checked
}

type entry struct {
	watched *Version  // from the last event
	eventRV string    // of the last event, even a deletion
	reply   *Version  // newer than any event
	deleted types.UID // gone or going, though the watch has yet to say so
	floorRV string    // of that object, while deleted is set: whatever had its name before is gone too
	unsure  bool
	checked Checked
	// requests counts those under way. Their events may come before their replies.
	requests int
}

func (e *entry) current() *Version {
	switch {
	case e.reply != nil:
		return e.reply
	case e.watched == nil || e.deleted != "" && newer(e.floorRV, e.watched.GetResourceVersion()):
		return nil
	case e.watched.GetUID() != e.deleted || e.watched.GetDeletionTimestamp() != nil: // or it lingers
		return e.watched
	}
	return nil
}

// Store is safe for concurrent use.
type Store struct {
	requeue func(owner types.NamespacedName)

	mu      sync.RWMutex
	entries map[Key]*entry
	owned   map[string]sets.Set[Key]
	lists   int // how many have been taken
}

// New returns a store that calls requeue when a child changes in a way that its
// owner has not seen. Requeue must not call the store.
func New(requeue func(owner types.NamespacedName)) *Store {
	return &Store{requeue: requeue, entries: map[Key]*entry{}, owned: map[string]sets.Set[Key]{}}
}

// Get returns what is known of a child.
func (s *Store) Get(key Key) Known {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.entries[key]; e != nil {
		return Known{e.current(), e.unsure, e.checked}
	}
	return Known{}
}

// Owned returns the children that have one of ids as their OwnerID.
func (s *Store) Owned(ids ...string) map[Key]*Version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	found := map[Key]*Version{}
	for _, id := range ids {
		for key := range s.owned[id] {
			found[key] = s.entries[key].current()
		}
	}
	return found
}

// Check remembers c for as long as the child is known.
func (s *Store) Check(key Key, c Checked) {
	s.edit(key, func(e *entry) { e.checked = c })
}

// Recall takes over what an earlier store has checked, as knowledge of earlier versions.
func (s *Store) Recall(earlier *Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, e := range s.entries {
		e.checked = earlier.Get(key).Checked
		e.checked.Digest, e.checked.Holds = 0, nil
	}
}

// Event is what a watch says about a child.
type Event struct {
	Version *Version
	Deleted bool
	// Missed marks a deletion that was inferred from a new list, so that Version is old.
	Missed bool
	// Initial marks the first list, which requeues nobody: each owner is reconciled after it.
	Initial bool
}

// Observe takes in an event.
func (s *Store) Observe(key Key, event Event) {
	s.edit(key, func(e *entry) {
		before := e.current()
		e.watched, e.eventRV = event.Version, event.Version.GetResourceVersion()
		if event.Deleted {
			e.watched = nil
			if e.deleted == event.Version.GetUID() {
				e.deleted = ""
			}
		}
		if e.reply != nil && (event.Missed || !newer(e.reply.GetResourceVersion(), e.eventRV)) {
			e.reply, e.unsure = nil, false
		}
		if e.requests == 0 && !event.Initial {
			s.requeueIfChanged(before, e.current())
		}
	})
}

// Request calls send, which reads or writes the child, and takes in the version
// that it returns: nil if the child is gone or was deleted. The event that a
// write causes then requeues nobody, and the child must be checked anew. But a caller
// that only looks does not act on what it reads, so that is still news to the owner.
func (s *Store) Request(key Key, onlyLooks bool, send func() (*Version, error)) (*Version, error) {
	var seen *Version
	var lists int
	s.edit(key, func(e *entry) {
		e.requests++
		seen, lists = e.current(), s.lists
		if !onlyLooks {
			e.checked.Digest, e.checked.Holds = 0, nil
		}
	})
	before := seen
	v, err := send()
	s.edit(key, func(e *entry) {
		e.requests--
		switch {
		case err != nil:
			// It may have been carried out. A creation is safe to repeat, and the watch reports it.
			e.unsure = e.unsure || apierror.Transient(err) && e.current() != nil
		case v == nil:
			if now := e.current(); now != nil && seen != nil && now.GetUID() == seen.GetUID() {
				e.reply, e.deleted, e.floorRV = nil, seen.GetUID(), seen.GetResourceVersion()
			}
			seen, e.unsure = nil, false
		case !v.Watched: // no event would ever replace it
			e.reply, e.unsure = nil, false
			seen = e.current()
		default:
			seen, e.reply, e.deleted, e.unsure = v, nil, "", false
			if e.eventRV == "" || newer(v.GetResourceVersion(), e.eventRV) {
				e.reply = v
			}
			if lists != s.lists {
				s.doubt(e)
			}
		}
		if onlyLooks {
			seen = before
		}
		s.requeueIfChanged(seen, e.current())
	})
	return v, err
}

// Listed must be called whenever the server has taken a new list for a watch. A
// child that came and went before that list gets no event at all.
func (s *Store) Listed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists++
	for key, e := range s.entries {
		s.doubt(e)
		e.floorRV = "" // after a restore of etcd, resourceVersions start lower
		if e.watched == nil && e.reply == nil && e.requests == 0 {
			delete(s.entries, key)
		}
	}
}

// Forget drops the children of a kind that is no longer watched, and requeues their owners.
func (s *Store) Forget(kind schema.GroupKind) {
	s.mu.RLock()
	keys := slices.Collect(maps.Keys(s.entries))
	s.mu.RUnlock()
	for _, key := range keys {
		if key.Kind == kind {
			s.edit(key, func(e *entry) {
				s.requeueIfChanged(e.current(), nil)
				*e = entry{requests: e.requests}
			})
		}
	}
}

func (s *Store) doubt(e *entry) {
	if e.reply != nil {
		e.unsure = true
		s.requeueIfChanged(e.reply, nil)
	}
}

// edit changes an entry under the lock, and keeps the index in step.
func (s *Store) edit(key Key, change func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	if e == nil {
		e = &entry{}
		s.entries[key] = e
	}
	before := ownerID(e.current())
	change(e)
	if v := e.current(); v != nil && e.checked.Holds != nil && !e.checked.Holds(v) {
		e.checked.Digest, e.checked.Holds = 0, nil
		s.requeueIfChanged(v, nil)
	}
	if after := ownerID(e.current()); after != before {
		if s.owned[before].Delete(key).Len() == 0 {
			delete(s.owned, before)
		}
		if after != "" {
			if s.owned[after] == nil {
				s.owned[after] = sets.New[Key]()
			}
			s.owned[after].Insert(key)
		}
	}
	if e.watched == nil && e.reply == nil && e.deleted == "" && !e.unsure && e.requests == 0 {
		delete(s.entries, key)
	}
}

func (s *Store) requeueIfChanged(before, after *Version) {
	if before != nil && after != nil && before.Digest == after.Digest && before.Readiness == after.Readiness && before.Status == after.Status {
		return
	}
	for _, v := range []*Version{before, after} {
		if v != nil && v.Owner.Name != "" {
			s.requeue(v.Owner)
		}
	}
}

func ownerID(v *Version) string {
	if v == nil {
		return ""
	}
	return v.OwnerID
}

// newer is false for resourceVersions that cannot be compared, so the watch wins.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}
