package wake

import (
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxAhead bounds what is kept if no informer delivers the versions.
const maxAhead = 64

// Ahead holds the versions of one object that the server has shown a reconcile, and
// the informer has yet to deliver. It tells the events of our own writes from
// those of other writers. After a gap in a watch one event stands for many writes,
// so it also knows what that event should have shown.
//
// The zero value is ready for use, by one reconcile and one informer at a time.
type Ahead struct {
	mu       sync.Mutex
	versions []Version // oldest first
	waiting  bool
	early    []event // they came during a request, whose reply will show whose they are
}

// Version is one version of the object.
type Version struct {
	ResourceVersion string
	Ours            bool // our write made it
	HasFinalizer    bool // it is known to have ours
	// Status has its status, and must not change any more. It is nil if that is not known.
	Status client.Object
}

type event struct {
	old, obj client.Object
	report   func(Origin)
}

// Origin is what Ahead finds out about an event.
type Origin struct {
	Ours         bool // its version is that of a write of ours
	StatusUndone bool // by another writer, which can be so beside Ours
	HadFinalizer bool // in a version that the event stands for
}

// Begin says that a request is under way. End must follow.
func (a *Ahead) Begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = true
}

// End records the versions that the request has shown.
func (a *Ahead) End(versions ...Version) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.versions = append(a.versions, versions...)
	a.dropOldest(max(0, len(a.versions)-maxAhead))
	for _, e := range a.early {
		e.report(a.origin(e))
	}
	a.waiting, a.early = false, nil
}

// Match calls report with the origin of an update: at once, or when the request
// that is under way has ended.
func (a *Ahead) Match(old, obj client.Object, report func(Origin)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := (event{old, obj, report}); a.waiting {
		a.early = append(a.early, e)
	} else {
		report(a.origin(e))
	}
}

// Reset forgets the versions so far. After a restore the server gives them out again.
func (a *Ahead) Reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.versions = nil
}

func (a *Ahead) origin(e event) (o Origin) {
	current, expected := e.obj.GetResourceVersion(), []client.Object{e.old}
	delivered := 0
	for _, v := range a.versions {
		if Older(current, v.ResourceVersion) {
			break
		}
		delivered++
		o.Ours = o.Ours || v.Ours && v.ResourceVersion == current
		o.HadFinalizer = o.HadFinalizer || v.HasFinalizer
		if v.Ours && (v.Status != nil || o.Ours) {
			expected = nil // we may have removed a part of it ourselves
		}
		if v.Status != nil {
			expected = append(expected, v.Status)
		}
	}
	a.dropOldest(delivered)
	o.StatusUndone = slices.ContainsFunc(expected, func(status client.Object) bool { return StatusUndone(status, e.obj) })
	return o
}

func (a *Ahead) dropOldest(n int) {
	if a.versions = slices.Delete(a.versions, 0, n); len(a.versions) == 0 {
		a.versions = nil
	}
}
