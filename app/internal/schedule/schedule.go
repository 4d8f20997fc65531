// Package schedule decides when an object is reconciled next, and at which
// priority. It does no I/O.
package schedule

import (
	"cmp"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
)

// The priorities in the controller's queue. A result always names one, or it would keep
// that of the current reconcile, which is low after a restart.
const (
	normalPriority  = 0
	retryPriority   = handler.LowPriority / 2
	routinePriority = handler.LowPriority
)

const (
	periodJitter   = 0.1
	backoffJitter  = 0.5
	overdueDelay   = time.Second      // keeps an object that is always due from spinning
	cleanupRecheck = 30 * time.Second // for a Cleanup that waits and names no delay, and for an object in use

	// Later retries take turns with routine runs, which a long outage must not starve.
	promptRetries = 3

	// An object in a loop gets loopBurst runs at once, then one for each loopInterval.
	loopBurst    = 10
	loopInterval = time.Second
)

// Priority returns the priority of an event. A tool that labels every object must not
// hold up new objects and new specs.
func Priority(why inbox.Reason) int {
	switch why {
	case inbox.Startup:
		return routinePriority
	case inbox.MetadataChanged:
		return retryPriority
	}
	return normalPriority
}

// Policy is what the schedules of one controller share.
type Policy struct {
	Clock   clock.PassiveClock
	Backoff workqueue.TypedRateLimiter[reconcile.Request]
	failing atomic.Int64 // objects
}

// DefaultBackoff starts at 50 ms and doubles up to 10 minutes.
func DefaultBackoff() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 10*time.Minute)
}

// For returns the schedule of an object that has had no reconcile.
func (p *Policy) For(key reconcile.Request) Schedule { return Schedule{policy: p, key: key} }

// Object is what a schedule needs to know of an object.
type Object struct {
	Generation int64
	RunRequest string
	Period     time.Duration // zero means none
	Due        time.Time
}

// History is what an earlier process left in the status.
type History struct {
	NewGeneration bool // it had yet to work on the object's generation
	Unfinished    bool // it had more to do
}

// End is how far a reconcile got.
type End int

// The ends. From Unfinished on, Apply has run.
const (
	NotApplied     End = iota // as for a paused or invalid object
	Postponed                 // Apply was not due
	Rechecked                 // a deleted object has the same users, so nothing ran
	CleanupWaiting            // Cleanup has more to do
	Unfinished                // Apply failed or was interrupted
	Waiting
	Stalled
	Succeeded
)

// Run is a reconcile that has ended.
type Run struct {
	Object
	End          End
	RequeueAfter time.Duration // as the hook asked
	Failed       bool          // so it needs a retry
	RetryAfter   time.Duration // the least delay of that retry, in place of the back-off
	InUse        bool          // the object is deleted, and its users need another look
	MayLoop      bool          // a reaction to the last reconcile may have woken it, and may follow again
}

// Schedule says when one object runs next. It is not safe for concurrent use.
type Schedule struct {
	policy *Policy
	key    reconcile.Request

	pending    bool      // a change or unfinished work awaits Apply
	edited     bool      // the object or a reference has changed in this process
	applied    bool      // Apply has run in this process
	generation int64     // of the last Apply
	runRequest string    // the last one that Apply has handled
	requeueAt  time.Time // when the last Apply asked to run again
	failures   int       // in a row

	timed   bool      // nothing but a timer woke this reconcile
	nextRun time.Time // when an object in use would run if it needed no recheck; zero means never

	retryAt   time.Time // after the last failure
	early     bool      // the last reconcile came before its retry, for the metadata alone
	throttled bool      // the failure named its own delay

	loop   *rate.Limiter // nil until a reconcile may have been part of a loop
	slowed bool
}

// Begin starts a reconcile. One that is part of a loop, or would defeat the delay of a retry,
// gets a result, and must end with it at once. first is set once for each loop.
func (s *Schedule) Begin(why inbox.Reason) (delay reconcile.Result, first bool) {
	s.pending = s.pending || why.IsChange()
	s.timed = why == inbox.Timer || why == inbox.Retry
	s.edited = s.edited || (why &^ (inbox.Watch | inbox.MetadataChanged)).IsChange()
	// A new label may mend a failure, but may also be the work of the failing hook.
	untilRetry := time.Until(s.retryAt)
	early := why == inbox.MetadataChanged && s.Failing() && untilRetry > 0
	if early && (s.early || s.throttled) {
		return after(untilRetry, routinePriority), false
	}
	if s.loop == nil || !why.CanLoop() || s.loop.Tokens() >= 1 {
		s.early = early
		return reconcile.Result{}, false
	}
	first = !s.slowed
	s.slowed = true
	remaining := time.Duration((1 - s.loop.Tokens()) * float64(loopInterval))
	return after(max(remaining, time.Millisecond), routinePriority), first
}

// Check reports whether Apply is to run now, and whether it has yet to work on the
// generation. It asks for the history only until Apply has run in this process.
func (s *Schedule) Check(obj Object, history func() History) (due, isNew bool) {
	unfinished := s.pending
	isNew = s.generation != obj.Generation
	if !s.applied {
		h := history()
		isNew, unfinished = s.edited || h.NewGeneration, s.pending || h.Unfinished
	}
	requested := obj.RunRequest != "" && obj.RunRequest != s.runRequest
	return obj.Due.IsZero() || isNew || unfinished || requested || s.until(obj.Due).RequeueAfter == 0, isNew
}

// OnlyRecheck reports whether an object in use is reconciled just to look at its users.
func (s *Schedule) OnlyRecheck() bool {
	return s.timed && (s.nextRun.IsZero() || time.Now().Before(s.nextRun))
}

// Next ends a reconcile, and says when the next one follows.
func (s *Schedule) Next(r Run) reconcile.Result {
	recheck := after(cleanupRecheck, normalPriority)
	if r.End == Rechecked && !r.Failed {
		if s.nextRun.IsZero() {
			return recheck
		}
		return sooner(recheck, after(max(time.Until(s.nextRun), time.Millisecond), normalPriority))
	}
	next := s.next(r)
	if !r.InUse {
		return next
	}
	s.nextRun = time.Time{}
	if next.RequeueAfter > 0 {
		s.nextRun = time.Now().Add(next.RequeueAfter)
	}
	return sooner(next, recheck)
}

func (s *Schedule) next(r Run) reconcile.Result {
	if r.End != Postponed {
		s.pending = r.End != Succeeded && r.End != Stalled
	}
	if r.End >= Unfinished {
		s.applied, s.generation, s.requeueAt = true, r.Generation, time.Time{}
		s.runRequest = cmp.Or(r.RunRequest, s.runRequest)
	}
	if r.MayLoop {
		s.countLoop()
	}

	var next reconcile.Result
	switch r.End {
	case Postponed: // the time may have come since Check
		next = cmp.Or(s.until(r.Due), after(time.Millisecond, routinePriority))
	case CleanupWaiting:
		next = after(soonest(cmp.Or(max(r.RequeueAfter, 0), cleanupRecheck), r.Period), normalPriority)
	case Waiting, Succeeded:
		next = s.afterApply(r)
	}
	if r.Failed {
		next = sooner(s.retry(r), next)
		s.retryAt, s.throttled = time.Now().Add(next.RequeueAfter), r.RetryAfter > 0
		return next
	}
	s.resetBackoff()
	return next
}

// Failing reports whether the last reconcile failed.
func (s *Schedule) Failing() bool { return s.failures > 0 }

// Reset starts over, for a new object of the same name or for none.
func (s *Schedule) Reset() {
	s.resetBackoff()
	*s = s.policy.For(s.key)
}

// until schedules a run at due, or sooner if the last Apply asked for that. The result
// is zero if the time has come.
func (s *Schedule) until(due time.Time) reconcile.Result {
	if !s.requeueAt.IsZero() && s.requeueAt.Before(due) {
		return after(s.requeueAt.Sub(s.policy.Clock.Now()), normalPriority)
	}
	return after(due.Sub(s.policy.Clock.Now()), routinePriority)
}

func (s *Schedule) afterApply(r Run) reconcile.Result {
	var untilDue time.Duration
	if !r.Due.IsZero() {
		untilDue = r.Due.Sub(s.policy.Clock.Now())
		if untilDue <= 0 && r.End != Waiting {
			untilDue = overdueDelay
		}
	}
	if r.RequeueAfter > 0 {
		s.requeueAt = s.policy.Clock.Now().Add(r.RequeueAfter)
	}
	routine := soonest(wait.Jitter(r.Period, periodJitter), untilDue)
	return sooner(after(r.RequeueAfter, normalPriority), after(routine, routinePriority))
}

// retry schedules a retry, behind fresh changes. The period caps the back-off.
func (s *Schedule) retry(r Run) reconcile.Result {
	if !s.Failing() {
		s.policy.failing.Add(1)
	}
	s.failures++
	delay := max(s.policy.Backoff.When(s.key), time.Millisecond)
	switch {
	case r.RetryAfter > 0:
		delay = max(r.RetryAfter, wait.Jitter(r.RetryAfter, backoffJitter)) // a huge one overflows
	case s.policy.failing.Load() == 1: // there is no other retry to keep apart from
		delay = soonest(delay, r.Period)
	default:
		delay = soonest(delay, time.Duration(float64(r.Period)/(1+backoffJitter)))
		delay = max(delay, wait.Jitter(delay, backoffJitter))
	}
	if s.failures > promptRetries {
		return after(delay, routinePriority)
	}
	return after(delay, retryPriority)
}

func (s *Schedule) resetBackoff() {
	if s.Failing() {
		s.failures = 0
		s.policy.failing.Add(-1)
		s.policy.Backoff.Forget(s.key)
	}
}

func (s *Schedule) countLoop() {
	if s.loop == nil {
		s.loop = rate.NewLimiter(rate.Every(loopInterval), loopBurst)
	}
	if s.loop.Tokens() >= loopBurst {
		s.slowed = false // any earlier loop has ended
	}
	s.loop.Allow()
}

// sooner returns the result that runs the object first, and a on a tie.
func sooner(a, b reconcile.Result) reconcile.Result {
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
