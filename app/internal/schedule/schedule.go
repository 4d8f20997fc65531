// Package schedule decides when an object is reconciled next, and at which
// priority. It does no I/O.
package schedule

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/wake"
)

// The priorities in the controller's queue. Events have normalPriority.
const (
	normalPriority  = 0
	retryPriority   = handler.LowPriority / 2
	routinePriority = handler.LowPriority
)

const (
	periodJitter  = 0.1
	backoffJitter = 0.5
	overdueDelay  = time.Second // keeps an object that is always due from spinning

	// Later retries take turns with routine runs, which a long outage must not starve.
	promptRetries = 3

	// maxCacheWaits is about half a minute's worth.
	maxCacheWaits = 36

	// An object in a loop gets loopBurst runs at once, then one for each loopInterval.
	loopBurst    = 10
	loopInterval = time.Second
)

// RateLimiter gives the delay after each failure in a row.
type RateLimiter = workqueue.TypedRateLimiter[reconcile.Request]

// Policy is what the schedules of one controller share.
type Policy struct {
	clock      clock.PassiveClock
	backoff    RateLimiter
	cacheWaits RateLimiter
	failing    atomic.Int64 // objects
}

// NewPolicy returns a policy that tells due times by clock. A nil backoff starts
// at 50 ms and doubles up to 10 minutes.
func NewPolicy(clock clock.PassiveClock, backoff RateLimiter) *Policy {
	if backoff == nil {
		backoff = workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 10*time.Minute)
	}
	return &Policy{
		clock:      clock,
		backoff:    backoff,
		cacheWaits: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, time.Second),
	}
}

// For returns the schedule of an object that has had no reconcile.
func (p *Policy) For(key reconcile.Request) Schedule { return Schedule{policy: p, key: key} }

// Schedule says when one object runs next. It is not safe for concurrent use.
type Schedule struct {
	policy *Policy
	key    reconcile.Request

	changed    bool      // since the last hook started
	unfinished bool      // the last reconcile left work
	applied    bool      // Apply has run in this process
	generation int64     // of the last Apply
	request    string    // the last run request that was handled
	askedFor   time.Time // when the last Apply asked to run again

	failures        int // in a row
	waitingForCache bool
	timer           time.Time // when the queue is to bring the object back

	loop   *rate.Limiter // nil until a reconcile may have been part of a loop
	slowed bool
}

// Reset starts over, for a new object of the same name or for none.
func (s *Schedule) Reset() {
	s.Recovered()
	s.CacheCaughtUp()
	*s = s.policy.For(s.key)
}

// Requeued notes the result that a reconcile has given the queue.
func (s *Schedule) Requeued(next reconcile.Result) {
	if s.timer = (time.Time{}); next.RequeueAfter > 0 {
		s.timer = time.Now().Add(next.RequeueAfter)
	}
}

// Cause explains a reconcile that no event of ours has asked for.
func (s *Schedule) Cause() wake.Reason {
	switch {
	case s.timer.IsZero() || time.Now().Before(s.timer):
		return wake.Watch
	case s.Failing():
		return wake.Retry
	}
	return wake.Timer
}

// Changed notes a change, which the next hook must see whether or not it is due.
func (s *Schedule) Changed() { s.changed = true }

// Applying notes that Apply starts on a generation.
func (s *Schedule) Applying(generation int64) {
	s.changed, s.applied, s.generation, s.askedFor = false, true, generation, time.Time{}
}

// Concluded notes how a reconcile ended, and the run request that it handled, if any.
func (s *Schedule) Concluded(finished bool, request string) {
	s.unfinished = !finished
	if request != "" {
		s.request = request
	}
}

// History is what an earlier process left in the status. It counts only until
// Apply has run in this one.
type History struct {
	NewGeneration bool // it had yet to work on the object's generation
	Unfinished    bool // it had more to do
}

// IsNew reports whether Apply has yet to work on a generation.
func (s *Schedule) IsNew(generation int64, h History) bool {
	if s.applied {
		return s.generation != generation
	}
	return h.NewGeneration || s.changed
}

// MustRun reports whether Apply has to run even if it is not due.
func (s *Schedule) MustRun(generation int64, request string, h History) bool {
	return s.changed || s.unfinished || !s.applied && h.Unfinished || s.IsNew(generation, h) ||
		request != "" && request != s.request
}

// Until schedules a run at due, or sooner if the last Apply asked for that. It
// returns false if the time has come.
func (s *Schedule) Until(due time.Time) (reconcile.Result, bool) {
	priority := routinePriority
	if !s.askedFor.IsZero() && s.askedFor.Before(due) {
		due, priority = s.askedFor, normalPriority
	}
	remaining := due.Sub(s.policy.clock.Now())
	return after(remaining, priority), remaining > 0
}

// Run is how an Apply ended that did not fail. Each zero value means "none".
type Run struct {
	Waiting       bool
	Asked, Period time.Duration
	Due           time.Time
}

// AfterApply schedules the run that follows r.
func (s *Schedule) AfterApply(r Run) reconcile.Result {
	now := s.policy.clock.Now()
	var untilDue time.Duration
	if !r.Due.IsZero() {
		if untilDue = r.Due.Sub(now); untilDue <= 0 && !r.Waiting {
			untilDue = overdueDelay
		}
	}
	if r.Asked > 0 {
		s.askedFor = now.Add(r.Asked)
	}
	return Sooner(Asked(r.Asked), after(soonest(wait.Jitter(r.Period, periodJitter), untilDue), routinePriority))
}

// Asked schedules a run that a hook asked for. It names its priority, or it
// would keep that of the current reconcile, which is low after a restart.
func Asked(delay time.Duration) reconcile.Result { return after(delay, normalPriority) }

// Failed schedules a retry, behind fresh changes. A positive retryAfter is the
// least delay. Otherwise it is the back-off, which a positive period caps.
func (s *Schedule) Failed(retryAfter, period time.Duration) reconcile.Result {
	if s.failures++; s.failures == 1 {
		s.policy.failing.Add(1)
	}
	delay := max(s.policy.backoff.When(s.key), time.Millisecond)
	switch alone := s.policy.failing.Load() == 1; {
	case retryAfter > 0:
		delay = max(retryAfter, wait.Jitter(retryAfter, backoffJitter)) // a huge one overflows
	case alone: // there is no other retry to keep apart from
		delay = soonest(delay, period)
	default:
		delay = wait.Jitter(soonest(delay, time.Duration(float64(period)/(1+backoffJitter))), backoffJitter)
	}
	if s.failures > promptRetries {
		return after(delay, routinePriority)
	}
	return after(delay, retryPriority)
}

// Failing reports whether the last reconcile failed.
func (s *Schedule) Failing() bool { return s.failures > 0 }

// Recovered resets the back-off.
func (s *Schedule) Recovered() {
	if s.Failing() {
		s.failures = 0
		s.policy.failing.Add(-1)
		s.policy.backoff.Forget(s.key)
	}
}

// WaitForCache schedules another look at a cache that is behind.
func (s *Schedule) WaitForCache() reconcile.Result {
	s.waitingForCache = true
	return reconcile.Result{RequeueAfter: s.policy.cacheWaits.When(s.key)}
}

// CacheOverdue reports whether the cache has been behind for so long that the
// server itself may have gone back. It says so once in each such period.
func (s *Schedule) CacheOverdue() bool {
	return s.waitingForCache && s.policy.cacheWaits.NumRequeues(s.key)%maxCacheWaits == 0
}

// CacheCaughtUp ends a wait for the cache.
func (s *Schedule) CacheCaughtUp() {
	if s.waitingForCache {
		s.waitingForCache = false
		s.policy.cacheWaits.Forget(s.key)
	}
}

// CountLoop notes a reconcile that may be part of a loop: a reaction to our status
// woke it, and it changed the status again.
func (s *Schedule) CountLoop() {
	if s.loop == nil {
		s.loop = rate.NewLimiter(rate.Every(loopInterval), loopBurst)
	}
	if s.loop.Tokens() >= loopBurst {
		s.slowed = false // any earlier loop has ended
	}
	s.loop.Allow()
}

// Looping reports whether another such reconcile has to wait.
func (s *Schedule) Looping() bool { return s.loop != nil && s.loop.Tokens() < 1 }

// SlowDown schedules the reconcile that had to wait. first is set once for each loop.
func (s *Schedule) SlowDown() (next reconcile.Result, first bool) {
	first, s.slowed = !s.slowed, true
	remaining := time.Duration((1 - s.loop.Tokens()) * float64(loopInterval))
	return after(max(remaining, time.Millisecond), routinePriority), first
}

// Sooner returns the result that runs the object first, and a on a tie.
func Sooner(a, b reconcile.Result) reconcile.Result {
	if soonest(a.RequeueAfter, b.RequeueAfter) == a.RequeueAfter {
		return a
	}
	return b
}

func after(delay time.Duration, priority int) reconcile.Result {
	if delay <= 0 {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: delay, Priority: new(priority)}
}

// soonest returns the lesser positive delay, or zero for "never".
func soonest(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}
