// Package inbox holds all that the informers share with the worker of one object:
// why it is to be reconciled, which events only echo our own writes, and whether
// its hook must stop. It does no I/O.
package inbox

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxVersions bounds what is kept if no informer delivers the versions.
const maxVersions = 64

// Inbox is ready for use as its zero value, and safe for concurrent use.
type Inbox struct {
	mu      sync.Mutex
	reasons Reason // that no reconcile has taken yet

	versions  []Version // that the informer has yet to deliver, oldest first
	inRequest bool
	deferred  []Update // they came during the request, whose reply will show who wrote them

	stop Stop // from the latest event
	hook Hook // the zero value unless one is running
}

// Version is a version of the object that the server has shown the worker. After a
// gap in a watch one event stands for many versions, so it also says what that event
// should still show.
type Version struct {
	ResourceVersion string
	Ours            bool // our write made it
	HasFinalizer    bool // it is known to have ours
	// Status has its status, and must not change any more. It is nil if that is not known.
	Status client.Object
}

// Update is an update event of the object.
type Update struct {
	Old, New       client.Object
	Why            Reason       // these count whoever wrote New
	UnlessOurs     Reason       // these do not count if we wrote New
	HadFinalizer   bool         // Old has ours
	LacksFinalizer bool         // New lacks ours, and is not being deleted
	Enqueue        func(Reason) // called if the update gives a reason to reconcile
}

// Stop says why the hooks must not go on for an object. A nil cause lets that hook run.
type Stop struct {
	UID            types.UID
	Apply, Cleanup error
	ApplyInUse     error // for an Apply that knows of the deletion
	Left           bool  // the object is gone, or no longer ours
	LeftCache      bool
}

// Hook is a run of Apply or Cleanup.
type Hook struct {
	UID       types.UID
	IsCleanup bool // or the InUse before it
	Deleted   bool // it runs on a deleted object
	Cancel    context.CancelCauseFunc
}

// Add records a reason. Call it before the object is queued.
func (b *Inbox) Add(why Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reasons |= why
}

// Take returns the reasons and clears them. Call it before the cache is read, so
// that a change which the read misses is left for the next reconcile.
func (b *Inbox) Take() Reason {
	b.mu.Lock()
	defer b.mu.Unlock()
	why := b.reasons
	b.reasons = 0
	return why
}

// Empty reports whether no reason waits to be taken.
func (b *Inbox) Empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reasons == 0
}

// Updated records the reasons that an update gives. Those that depend on who wrote
// it wait for the end of a request that is under way.
func (b *Inbox) Updated(u Update) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if u.Why&Restored != 0 {
		b.versions = nil // the server will give them out again
	}
	if b.inRequest {
		b.deferred = append(b.deferred, u)
		b.wake(u, u.Why)
	} else {
		b.wake(u, u.Why|b.match(u))
	}
}

// BeginRequest says that the worker is about to read or write the object. EndRequest must follow.
func (b *Inbox) BeginRequest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inRequest = true
}

// EndRequest records the versions that the request has shown.
func (b *Inbox) EndRequest(versions ...Version) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.versions = append(b.versions, versions...)
	b.dropVersions(max(0, len(b.versions)-maxVersions))
	for _, u := range b.deferred {
		b.wake(u, b.match(u)&^u.Why)
	}
	b.inRequest, b.deferred = false, nil
}

func (b *Inbox) wake(u Update, why Reason) {
	if why != 0 {
		b.reasons |= why
		u.Enqueue(why)
	}
}

// match uses up the versions that an update stands for, and returns what another
// writer has done.
func (b *Inbox) match(u Update) (why Reason) {
	current, expected := u.New.GetResourceVersion(), []client.Object{u.Old}
	ours, hadFinalizer, delivered := false, u.HadFinalizer, 0
	for _, v := range b.versions {
		if Older(current, v.ResourceVersion) {
			break
		}
		delivered++
		ours = ours || v.Ours && v.ResourceVersion == current
		hadFinalizer = hadFinalizer || v.HasFinalizer
		if v.Ours && (v.Status != nil || ours) {
			expected = nil // we may have removed a part of the earlier status ourselves
		}
		if v.Status != nil {
			expected = append(expected, v.Status)
		}
	}
	b.dropVersions(delivered)
	if !ours {
		why |= u.UnlessOurs
	}
	if slices.ContainsFunc(expected, func(status client.Object) bool { return statusUndone(status, u.New) }) {
		why |= StatusChanged
	}
	if hadFinalizer && u.LacksFinalizer {
		why |= FinalizerRemoved
	}
	return why
}

func (b *Inbox) dropVersions(n int) {
	b.versions = slices.Delete(b.versions, 0, n)
	if len(b.versions) == 0 {
		b.versions = nil
	}
}

// SetStop records what the latest event forbids, and cancels a hook that it names.
func (b *Inbox) SetStop(s Stop) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop = s
	if cause := s.cause(b.hook); cause != nil && b.hook.Cancel != nil {
		b.hook.Cancel(cause)
	}
}

// FoundLeft is SetStop for an object that no event will tell of. An event knows better.
func (b *Inbox) FoundLeft(s Stop) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stop.UID == "" {
		b.stop, b.reasons = s, b.reasons|Deleted
	}
}

// BeginHook registers a hook, and then EndHook must follow. It refuses one that an
// event has forbidden since the cache was read. That event has queued another reconcile.
func (b *Inbox) BeginHook(h Hook) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stop.cause(h) != nil {
		return false
	}
	b.hook = h
	return true
}

// EndHook says that the hook has returned.
func (b *Inbox) EndHook() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hook = Hook{}
}

// Left returns why the latest event took an object from this controller, or nil if it did not.
func (b *Inbox) Left(uid types.UID) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stop.Left {
		return nil
	}
	return b.stop.cause(Hook{UID: uid})
}

// AllowCleanupOutsideCache returns the UID of an object whose latest event took it
// out of the cache, and lets its Cleanup start all the same.
func (b *Inbox) AllowCleanupOutsideCache() (uid types.UID, left bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stop.LeftCache {
		b.stop.Cleanup = nil
	}
	return b.stop.UID, b.stop.LeftCache
}

func (s Stop) cause(h Hook) error {
	switch {
	case s.UID != h.UID:
		return nil
	case h.IsCleanup:
		return s.Cleanup
	case h.Deleted:
		return s.ApplyInUse
	}
	return s.Apply
}
