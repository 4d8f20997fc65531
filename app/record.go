package app

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// record is what is kept for one name, from its first event to its last pass.
type record[T client.Object] struct {
	// busy is held for a pass, and guards memory.
	busy sync.Mutex
	memory[T]
	signals
}

// memory is what the passes over one UID hand on to each other.
type memory[T client.Object] struct {
	uid        types.UID
	generation int64     // of the last Apply; 0 before the first
	request    string    // the last run request that was handled
	handled    uint64    // the wake-ups that a hook has started after
	runAt      time.Time // when the last hook asked to run again
	unfinished bool      // the last pass left work, so Due does not apply
	released   bool      // we removed the finalizer, whatever the cache shows
	gone       bool      // the server has said so, whatever the cache shows
	unsure     bool      // a write failed, and may have been applied all the same
	failures   int
	lagging    int // passes in a row that found the cache behind
	state      State
	reason     string
	unsaved    *unsaved[T]
}

// unsaved is a change of status that the server does not have. After a write
// with an unknown or partial result, before has each status that it may have.
type unsaved[T client.Object] struct {
	before []T
	after  T
}

// signals is what the informer and the passes tell each other.
type signals struct {
	mu     sync.Mutex
	wakes  uint64
	stop   stop                    // from the latest event
	hook   running                 // the hook in progress, if cancel is set
	cancel context.CancelCauseFunc // of that hook

	newest  string   // the latest resourceVersion that the server has shown us
	own     []string // versions that we wrote, and the informer has yet to deliver
	writing int
	parked  []parkedWake
}

// stop says why the hooks of an object must not go on.
type stop struct {
	uid            types.UID
	apply, cleanup error
}

type running struct {
	uid     types.UID
	cleanup bool
}

func (s stop) cause(hook running) error {
	switch {
	case s.uid != hook.uid:
		return nil
	case hook.cleanup:
		return s.cleanup
	}
	return s.apply
}

// parkedWake is an update that came during a write of ours, whose reply will
// tell whether it was that write.
type parkedWake struct {
	version string
	enqueue func()
}

func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

func (s *signals) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakes++
}

// snapshot is taken before the cache is read, so that a wake-up that comes
// later stays pending.
func (s *signals) snapshot() (wakes uint64, newest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wakes, s.newest
}

func (s *signals) setNewest(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest = version
}

// interrupt records the latest event's verdict, and ends a hook that it forbids.
func (s *signals) interrupt(verdict stop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop = verdict
	if cause := verdict.cause(s.hook); cause != nil && s.cancel != nil {
		s.cancel(cause)
	}
}

// start registers a hook, unless an event that came after the pass read the
// cache already forbids it. That event has queued another pass.
func (s *signals) start(hook running, cancel context.CancelCauseFunc) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop.cause(hook) != nil {
		return false
	}
	s.hook, s.cancel = hook, cancel
	return true
}

func (s *signals) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel = nil
}

// delivered notes an update from the informer. If enqueue is not nil, it is
// called once the update is known not to be our own write.
func (s *signals) delivered(version string, enqueue func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ours := slices.Contains(s.own, version)
	s.own = slices.DeleteFunc(s.own, func(v string) bool { return !older(version, v) })
	switch {
	case ours || enqueue == nil:
	case s.writing > 0:
		s.parked = append(s.parked, parkedWake{version, enqueue})
	default:
		s.wakes++
		enqueue()
	}
}

// write runs f, which writes the object.
func (s *signals) write(f func() (uidpatch.Versions, error)) error {
	s.mu.Lock()
	s.writing++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.writing--; s.writing > 0 {
			return
		}
		for _, p := range s.parked {
			if !slices.Contains(s.own, p.version) {
				s.wakes++
				p.enqueue()
			}
		}
		s.parked = nil
	}()
	versions, err := f()
	s.observe(versions)
	return err
}

func (s *signals) observe(versions uidpatch.Versions) {
	const maxOwn = 64 // in case no informer delivers them
	s.mu.Lock()
	defer s.mu.Unlock()
	if versions.Newest != "" {
		s.newest = versions.Newest
	}
	s.own = append(s.own[max(0, len(s.own)-maxOwn):], versions.Written...)
}

// records holds a record for each name.
type records[T client.Object] struct {
	mu     sync.Mutex
	byName map[types.NamespacedName]*record[T]
}

func (rs *records[T]) get(key types.NamespacedName) *record[T] {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byName[key]
	if r == nil {
		if rs.byName == nil {
			rs.byName = map[types.NamespacedName]*record[T]{}
		}
		r = &record[T]{}
		rs.byName[key] = r
	}
	return r
}

func (rs *records[T]) forget(key types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if delete(rs.byName, key); len(rs.byName) == 0 {
		rs.byName = nil // a map never gives its memory back
	}
}

func (rs *records[T]) all() []*record[T] {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	all := make([]*record[T], 0, len(rs.byName))
	for _, r := range rs.byName {
		all = append(all, r)
	}
	return all
}
