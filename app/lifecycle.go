package app

import (
	"math/rand/v2"
	"time"
)

// step is what a pass does with an object that is current in the cache.
type step int

const (
	stepNothing step = iota
	stepRelease
	stepCleanup
	stepCanceled
	stepPaused
	stepApply // Validate and Due come first
)

// situation is all that the choice of a step depends on.
type situation struct {
	deleting, finalizer, cleanup, orphan, canceled, paused bool
}

func (s situation) step() step {
	switch {
	case s.deleting && !s.finalizer:
		return stepNothing
	case s.deleting && (s.orphan || !s.cleanup):
		return stepRelease
	case s.deleting:
		return stepCleanup
	case s.canceled:
		return stepCanceled
	case s.paused:
		return stepPaused
	}
	return stepApply
}

const (
	firstBackoff   = 50 * time.Millisecond
	maxBackoff     = 10 * time.Minute
	overdueDelay   = time.Second // keeps an object that is always due from spinning
	cleanupRecheck = 30 * time.Second
)

// backoff is the delay after a number of failures in a row.
func backoff(failures int, period time.Duration) time.Duration {
	return soonest(firstBackoff<<min(failures-1, 20), maxBackoff, period)
}

func jitter(d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	return d + rand.N(d/10+1)
}

// soonest returns the least positive delay, or zero for "never".
func soonest(delays ...time.Duration) time.Duration {
	var least time.Duration
	for _, d := range delays {
		if d > 0 && (least == 0 || d < least) {
			least = d
		}
	}
	return least
}
