// Package wake knows why an object is to be reconciled: which changes count,
// and which events only echo the controller's own writes. It does no I/O.
package wake

import (
	"strings"
	"sync/atomic"
)

// Reason is a set of causes for a reconcile.
type Reason uint32

// The changes. Each must be followed by a hook, whether or not one is due.
const (
	Created          Reason = 1 << iota // or it has entered the cache's selector
	SpecChanged                         // anything but the metadata and the status
	Deleted                             // it is deleting, or has left the cache
	FinalizerRemoved                    // by another writer
	Restored                            // its version or generation went back
	ControlChanged                      // a control function gives another answer
	WakeOn                              // the operator's predicate asked for it
	StatusChanged                       // another writer undid what we saved
	ReferenceChanged
	UrgentWatch // a watch of the operator's, through the urgent queue

	// The routine causes.
	Startup
	Timer
	Retry
	Watch // a watch of the operator's
)

// IsChange reports whether r holds more than routine causes.
func (r Reason) IsChange() bool { return r&(Startup-1) != 0 }

// CanLoop reports whether r holds only changes that may be the reaction of
// another controller, or of another object, to our last status write.
func (r Reason) CanLoop() bool {
	return r.IsChange() && !(r &^ (StatusChanged | ReferenceChanged)).IsChange()
}

// String joins the names of the causes with commas.
func (r Reason) String() string {
	var names []string
	for i, name := range [...]string{
		"Created", "SpecChanged", "Deleted", "FinalizerRemoved", "Restored", "ControlChanged", "WakeOn",
		"StatusChanged", "ReferenceChanged", "UrgentWatch", "Startup", "Timer", "Retry", "Watch",
	} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// Pending holds the reasons that no reconcile has taken yet. It is safe for
// concurrent use.
type Pending struct{ reasons atomic.Uint32 }

// Add records r. Call it before the object is queued.
func (p *Pending) Add(r Reason) { p.reasons.Or(uint32(r)) }

// Take returns the reasons and clears them. Call it before the cache is read, so
// that a change which the read misses stays pending.
func (p *Pending) Take() Reason { return Reason(p.reasons.Swap(0)) }

// Any reports whether a reason is pending.
func (p *Pending) Any() bool { return p.reasons.Load() != 0 }
