package app

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/app/internal/writer"
	"github.com/reconcilekit/reconcilekit/handler"
)

// record is what is kept for one name, from its first event to its last reconcile.
type record[T client.Object] struct {
	key   reconcile.Request
	inbox inbox.Inbox

	// A reconcile leaves these for the queue.
	requeues   atomic.Bool
	retryDelay atomic.Int64 // a time.Duration, after a failure

	// busy is held for a reconcile. It guards the rest, which is about one UID.
	busy      sync.Mutex
	writer    writer.Writer[T]
	schedule  schedule.Schedule
	announced transition
	counted   State         // in the gauge of objects
	chosen    []handler.Ref // the references that the last hook added
	users     string        // who kept the deleted object in the last reconcile

	subscriptions []subscription
}

// takeReasons says why a reconcile starts.
func (r *record[T]) takeReasons() inbox.Reason {
	why := r.inbox.Take()
	switch {
	case why != 0:
		return why
	case r.schedule.Failing():
		return inbox.Retry
	}
	return inbox.Timer
}

// setUID starts over if the name now belongs to another object.
func (r *record[T]) setUID(uid types.UID) {
	replaced := r.writer.SetUID(uid)
	if replaced {
		r.schedule.Reset()
		r.announced, r.chosen, r.users = transition{}, nil, ""
	}
}

// records holds a record for each name.
type records[T client.Object] struct {
	writes *writer.Config[T]
	policy *schedule.Policy

	mu     sync.Mutex
	byName map[reconcile.Request]*record[T]
}

// get returns the record of key, and makes it if there is none.
func (rs *records[T]) get(key reconcile.Request) (r *record[T]) {
	rs.update(key, func(found *record[T]) { r = found })
	return r
}

// update calls f with the record of key, which is not forgotten meanwhile.
func (rs *records[T]) update(key reconcile.Request, f func(*record[T])) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byName[key]
	if r == nil {
		if rs.byName == nil {
			rs.byName = map[reconcile.Request]*record[T]{}
		}
		r = &record[T]{key: key, schedule: rs.policy.For(key)}
		r.writer = rs.writes.For(key.NamespacedName, &r.inbox)
		rs.byName[key] = r
	}
	f(r)
}

// forget drops a record, unless an event has come for the next reconcile.
func (rs *records[T]) forget(r *record[T]) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.inbox.Empty() {
		delete(rs.byName, r.key)
	}
	if len(rs.byName) == 0 {
		rs.byName = nil // a map never gives its memory back
	}
}

func (rs *records[T]) all() []*record[T] {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Values(rs.byName))
}
