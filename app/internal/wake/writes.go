package wake

import (
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxUndelivered bounds what is kept if no informer delivers our writes.
const maxUndelivered = 64

// OwnWrites tells the events that our writes to one object cause from those of
// other writers. The zero value is ready for use, by one writer and one informer.
type OwnWrites struct {
	mu          sync.Mutex
	undelivered []write // oldest first
	writing     bool
	early       []event // they came during a write, whose reply will show whose they are
}

type write struct {
	version string
	saved   client.Object
}

type event struct {
	old, obj client.Object
	report   func(Origin)
}

// Origin is what OwnWrites finds out about an event.
type Origin struct {
	// Ours is set if the event's version is that of a write of ours.
	Ours bool
	// StatusUndone is set if another writer has undone a part of the status. That
	// can be so beside Ours: after a gap in a watch, one event stands for many writes.
	StatusUndone bool
}

// Begin says that a write is under way. End must follow.
func (w *OwnWrites) Begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing = true
}

// End records the resourceVersions that the write produced. saved has the status
// that the last of them should have, and must not change any more. It is nil if
// that is not known.
func (w *OwnWrites) End(versions []string, saved client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, version := range versions {
		w.undelivered = append(w.undelivered, write{version: version})
	}
	if len(versions) > 0 {
		w.undelivered[len(w.undelivered)-1].saved = saved
	}
	w.dropOldest(max(0, len(w.undelivered)-maxUndelivered))
	for _, e := range w.early {
		e.report(w.origin(e))
	}
	w.writing, w.early = false, nil
}

// Match calls report with the origin of an update: at once, or when the write
// that is under way has ended.
func (w *OwnWrites) Match(old, obj client.Object, report func(Origin)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := (event{old, obj, report}); w.writing {
		w.early = append(w.early, e)
	} else {
		report(w.origin(e))
	}
}

// Reset forgets the writes so far. After a restore the server gives out their
// versions again.
func (w *OwnWrites) Reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.undelivered = nil
}

func (w *OwnWrites) origin(e event) Origin {
	version, expected := e.obj.GetResourceVersion(), e.old
	var ours bool
	delivered := 0
	for _, own := range w.undelivered {
		if Older(version, own.version) {
			break
		}
		delivered++
		if ours = own.version == version; ours || own.saved != nil {
			expected = own.saved
		}
	}
	w.dropOldest(delivered)
	return Origin{Ours: ours, StatusUndone: expected != nil && StatusUndone(expected, e.obj)}
}

func (w *OwnWrites) dropOldest(n int) {
	if w.undelivered = slices.Delete(w.undelivered, 0, n); len(w.undelivered) == 0 {
		w.undelivered = nil
	}
}
