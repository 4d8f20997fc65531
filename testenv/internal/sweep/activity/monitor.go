// Package activity tells when an operator is at rest: it has no request in
// flight, and has been silent for longer than any timer that it is known to run.
package activity

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// StartUp covers the two polls of 100 ms with which controller-runtime waits for
// its caches to sync.
const StartUp = 250 * time.Millisecond

// Silence is counted in spans of a tick or more. Towards the end of a wait, one span
// counts for at most maxSpan, however long the machine took over it.
const (
	tick    = 10 * time.Millisecond
	maxSpan = 25 * time.Millisecond
)

// pollAfter is how often a request that changes nothing is a sign of work, if
// nothing else happens meanwhile.
const pollAfter = 3

// Monitor follows the operator of one run.
type Monitor struct {
	quiet time.Duration
	busy  func() bool

	mu       sync.Mutex
	inFlight int
	polls    int // how many of those in flight are no work
	mark     Mark
	// silence is how much of it there has been, and restAt how much it takes.
	silence, restAt time.Duration
	// expected has the requests that the operator is expected to send again.
	expected []expectation
	// repeats counts the requests that changed nothing, since the last other sign of work.
	repeats map[string]int
}

// Mark is a moment in a run. Two are equal if no sign of work lies between them.
type Mark int

type expectation struct {
	id       string
	giveUpAt time.Duration
}

// NewMonitor returns a monitor that wants quiet after every sign of work. Busy
// reports work that the operator does outside this process.
func NewMonitor(quiet time.Duration, busy func() bool) *Monitor {
	return &Monitor{quiet: quiet, busy: busy, repeats: map[string]int{}}
}

func (m *Monitor) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// Begin counts something as in flight until the first call of end.
func (m *Monitor) Begin() (end func()) {
	m.locked(func() { m.inFlight++ })
	return sync.OnceFunc(func() { m.locked(func() { m.inFlight-- }) })
}

// Observe records a sign of work, after which a timer of up to delay may be running.
func (m *Monitor) Observe(delay time.Duration) {
	m.locked(func() {
		clear(m.repeats)
		m.work(delay)
	})
}

// ObserveIdle records a request that changed nothing. That is a sign of work
// unless the operator only repeats it: one that polls can be at rest.
func (m *Monitor) ObserveIdle(id string) {
	m.locked(func() {
		m.repeats[id]++
		if m.repeats[id] <= pollAfter {
			m.work(0)
		}
	})
}

// ExcusePoll keeps a request in flight from counting as work if the operator only
// repeats it, until end or the next sign of work. On a slow machine, an operator
// that polls may always have one in flight.
func (m *Monitor) ExcusePoll(id string) (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.repeats[id] < pollAfter {
		return func() {}
	}
	m.polls++
	mark := m.mark
	return func() {
		m.locked(func() {
			if m.mark == mark {
				m.polls--
			}
		})
	}
}

func (m *Monitor) work(delay time.Duration) {
	m.mark, m.polls = m.mark+1, 0
	m.restAt = max(m.restAt, m.silence+m.quiet+delay)
}

// Extend asks for d of silence from now on.
func (m *Monitor) Extend(d time.Duration) {
	m.locked(func() { m.restAt = max(m.restAt, m.silence+d) })
}

// Expect puts off rest until the operator has sent a request again, such as a
// broken watch, or has been silent for so long.
func (m *Monitor) Expect(id string, within time.Duration) {
	m.locked(func() { m.expected = append(m.expected, expectation{id, m.silence + m.quiet + within}) })
	m.Observe(0)
}

// Meet ends one expectation of [Monitor.Expect].
func (m *Monitor) Meet(id string) {
	m.locked(func() {
		if i := slices.IndexFunc(m.expected, func(e expectation) bool { return e.id == id }); i >= 0 {
			m.expected = slices.Delete(m.expected, i, i+1)
		}
	})
}

// Reset forgets the timers and expectations of an operator that has ended.
func (m *Monitor) Reset() {
	m.locked(func() {
		m.mark, m.polls = m.mark+1, 0
		m.restAt, m.expected = m.silence, nil
	})
}

// WorkedSince reports whether there was a sign of work after mark.
func (m *Monitor) WorkedSince(mark Mark) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mark != mark || m.inFlight > m.polls
}

// AwaitIdle returns once the operator has dealt with all that it was sent.
func (m *Monitor) AwaitIdle(ctx context.Context) {
	awaitScheduler(ctx)
	if m.busy() {
		awaitIdle(m.busy)
	}
}

// AwaitReplies returns once nothing is in flight.
func (m *Monitor) AwaitReplies(ctx context.Context) error {
	return Poll(ctx, time.Millisecond, func() (done bool, _ error) {
		m.locked(func() { done = m.inFlight == 0 })
		return done, nil
	})
}

// AwaitRest returns once the operator is at rest. It calls supervise in each
// span, to start an operator that is down.
func (m *Monitor) AwaitRest(ctx context.Context, supervise func(context.Context) error) (Mark, error) {
	mark := Mark(-1)
	for since := time.Now(); ; {
		if err := supervise(ctx); err != nil {
			return 0, err
		}
		var atRest bool
		m.locked(func() {
			if m.inFlight == m.polls && m.mark == mark {
				m.silence += m.worth(time.Since(since))
				m.expected = slices.DeleteFunc(m.expected, func(e expectation) bool { return e.giveUpAt <= m.silence })
				atRest = m.silence >= m.restAt && len(m.expected) == 0
			}
			mark, since = m.mark, time.Now()
		})
		if atRest {
			return mark, nil
		}
		time.Sleep(tick)
		m.AwaitIdle(ctx)
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
	}
}

// worth returns how much silence a span is. The operator's timers follow the wall clock,
// and so does a long wait, apart from its end, in which the operator must get to run.
func (m *Monitor) worth(span time.Duration) time.Duration {
	end := m.restAt
	for _, e := range m.expected {
		end = max(end, e.giveUpAt)
	}
	return min(span, max(maxSpan, end-m.silence-m.quiet-StartUp))
}

// Poll calls done until it is true or fails, with pauses that grow from 1 ms to
// at most longest. If ctx ends first, it returns the cause.
func Poll(ctx context.Context, longest time.Duration, done func() (bool, error)) error {
	pauses := wait.Backoff{Duration: time.Millisecond, Factor: 2, Steps: 16, Cap: longest}
	err := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return done() })
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
