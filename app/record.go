package app

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/draft"
	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/app/internal/wake"
)

// record is what is kept for one name, from its first event to its last reconcile.
type record[T client.Object] struct {
	// The informers and the reconciles share these.
	wakes      wake.Pending
	ahead      wake.Ahead
	interrupts interrupts

	// busy is held for a reconcile. It guards the rest, which is about one UID.
	busy      sync.Mutex
	uid       types.UID
	schedule  schedule.Schedule
	freshness freshness
	unsaved   *draft.Change[T]
	announced transition
}

// setUID starts over if the name now belongs to another object.
func (r *record[T]) setUID(uid types.UID) {
	if uid != r.uid {
		r.uid, r.freshness, r.unsaved, r.announced = uid, freshness{}, nil, transition{}
		r.schedule.Reset()
	}
}

// records holds a record for each name.
type records[T client.Object] struct {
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
		r = &record[T]{schedule: rs.policy.For(key)}
		rs.byName[key] = r
	}
	f(r)
}

// forget drops the record of key, unless an event has come for the next reconcile.
func (rs *records[T]) forget(key reconcile.Request) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byName[key]; r == nil || r.wakes.Any() {
		return
	}
	if delete(rs.byName, key); len(rs.byName) == 0 {
		rs.byName = nil // a map never gives its memory back
	}
}

func (rs *records[T]) all() []*record[T] {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Values(rs.byName))
}
