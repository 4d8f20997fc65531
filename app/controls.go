package app

import (
	"cmp"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

// step is what a reconcile does.
type step int

const (
	stepNothing step = iota // but save a status that an earlier reconcile could not
	stepFail
	stepRelease
	stepCleanup
	stepCleanupUnlessInUse
	stepCanceled
	stepPaused
	stepApply
)

// controls is one version of an object, as its control functions and the options see it.
type controls struct {
	unmanaged    bool // it is not known to be ours, so no outcome is written to it
	ownerUnknown bool // because Manages panicked
	handOver     bool // another controller takes it as it is
	deleting     bool
	finalizer    bool // it has ours
	cleanup      bool // there is a Cleanup hook
	inUse        bool // there is an InUse hook
	orphan       bool
	canceled     bool
	paused       bool

	timeout time.Duration
	timing  schedule.Object

	// panicked is the first panic. That function counts as off, which stops Apply, but
	// does not block the deletion of an object whose spec it trips over.
	panicked error
}

// readControls asks each control function once.
func readControls[T client.Object](h *Hooks[T], obj T, onLeave LeavePolicy, hasFinalizer bool) controls {
	c := controls{handOver: onLeave == LeaveHandOver, deleting: obj.GetDeletionTimestamp() != nil, finalizer: hasFinalizer, cleanup: h.Cleanup != nil, inUse: h.InUse != nil}
	c.unmanaged = h.Manages != nil && !ask(h.Manages, obj, &c.panicked)
	c.ownerUnknown = c.panicked != nil
	if c.unmanaged && (c.handOver || !c.finalizer) {
		return c // the other functions were not written for another controller's objects
	}
	c.orphan = ask(h.Orphan, obj, new(error)) // Apply does not depend on it
	c.timeout = ask(h.Timeout, obj, &c.panicked)
	c.timing.Period = ask(h.SyncPeriod, obj, &c.panicked)
	if c.unmanaged {
		return c
	}
	c.canceled = ask(h.Canceled, obj, &c.panicked)
	c.paused = ask(h.Paused, obj, &c.panicked)
	c.timing.RunRequest = ask(h.RunRequest, obj, &c.panicked)
	c.timing.Due = ask(h.Due, obj, &c.panicked)
	c.timing.Generation = obj.GetGeneration()
	return c
}

// ask calls a control function. It gives the zero value if that is off or panics, and
// keeps the first panic in panicked.
func ask[T client.Object, V bool | string | time.Duration | time.Time](f func(T) V, obj T, panicked *error) (v V) {
	if f != nil {
		err := protect(func() error {
			v = f(obj)
			return nil
		})
		*panicked = cmp.Or(*panicked, err)
	}
	return v
}

// step is the lifecycle: the first row that matches decides.
func (c controls) step() step {
	leaving := c.deleting || c.unmanaged
	switch {
	case c.ownerUnknown:
		return stepFail
	case c.unmanaged && c.handOver, leaving && !c.finalizer:
		return stepNothing
	case leaving && (c.orphan || !c.cleanup):
		return stepRelease
	case c.deleting && c.inUse:
		return stepCleanupUnlessInUse
	case leaving:
		return stepCleanup
	case c.canceled:
		return stepCanceled
	case c.paused:
		return stepPaused
	}
	return stepApply
}

// left reports whether the object is known to be another controller's.
func (c controls) left() bool { return c.unmanaged && !c.ownerUnknown }

// stopCauses says why Apply and Cleanup must not go on. A nil cause lets that hook run.
func (c controls) stopCauses() (apply, cleanup error) {
	left := c.left()
	switch {
	case c.deleting:
		apply = ErrDeleted
	case left:
		apply = ErrNotManaged
	case c.canceled:
		apply = ErrCanceled
	}
	switch {
	case left && c.handOver:
		cleanup = ErrNotManaged
	case (left || c.deleting) && c.orphan:
		cleanup = ErrCanceled
	}
	return apply, cleanup
}

// stopCauseInUse says why the Apply of a deleted object that is in use must not go on.
func (c controls) stopCauseInUse() error {
	c.deleting = c.deleting && c.orphan
	apply, _ := c.stopCauses()
	return apply
}

// changedFrom reports whether a control function now gives another answer.
func (c controls) changedFrom(old controls, clock clock.PassiveClock) bool {
	now, was := c.timing, old.timing
	return c.unmanaged != old.unmanaged || c.ownerUnknown != old.ownerUnknown || (c.panicked == nil) != (old.panicked == nil) ||
		c.orphan != old.orphan || c.canceled != old.canceled || c.paused != old.paused ||
		c.timeout != old.timeout || now.Period != was.Period ||
		now.RunRequest != "" && now.RunRequest != was.RunRequest ||
		// All times that have passed mean the same, and Due may have said time.Now().
		!now.Due.Equal(was.Due) && (now.Due.After(clock.Now()) || was.Due.After(clock.Now()))
}
