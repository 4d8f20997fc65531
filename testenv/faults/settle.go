package faults

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// The timers in client-go and controller-runtime during which an operator is
// silent but not done.
const (
	// startUp covers two polls of 100 ms for caches to sync.
	startUp = 250 * time.Millisecond
	// baseBackOff, doubled for each failure, covers the retries of a work queue,
	// which start at 5 ms, and of package app, which start at 50 ms.
	baseBackOff = 30 * time.Millisecond
	// A reflector waits up to 1.6 s before it lists again, then up to 3.2 s.
	firstBackOff = 2 * time.Second
	laterBackOff = 5 * time.Second
)

const (
	// tick is how often silence is counted. One span counts for at most maxSpan,
	// however long the machine took over it.
	tick    = 10 * time.Millisecond
	maxSpan = 25 * time.Millisecond
	// recheck is the silence between two calls of a failing check.
	recheck = 100 * time.Millisecond
	// An operator may not come to rest during a Lag, so that also ends when one
	// request has failed lagFailures times, or after lagRequests of any kind.
	lagFailures = 3
	lagRequests = 100
)

// activity is what tells whether the operator is at rest. Its methods on run
// need the lock.
type activity struct {
	inFlight int
	// moves counts the signs of work.
	moves int
	// owed is the silence that must still pass.
	owed time.Duration
	// rewatch has the broken watches that the operator is expected to reopen.
	rewatch []brokenWatch
	// tally counts like events in the current step.
	tally map[string]int
}

type brokenWatch struct {
	id   string
	owed time.Duration
}

func (w *watch) id() string { return w.path + "?" + w.selectors.Encode() }

// stir records a sign of work, after which a timer of up to delay may be running.
func (r *run) stir(delay time.Duration) {
	r.moves++
	r.owed = max(r.owed, r.quiet+delay)
}

func (r *run) count(what string) int {
	if r.tally == nil {
		r.tally = map[string]int{}
	}
	r.tally[what]++
	return r.tally[what]
}

func (r *run) expectRetry(request string) {
	failures := r.count("failed " + request)
	r.stir(min(baseBackOff<<min(failures, 16), r.opts.Patience))
	if failures >= lagFailures && r.point.Fault == Lag {
		r.release()
	}
}

func (r *run) expectRewatch(w *watch, within time.Duration) {
	if !w.ended && !r.ignores(w.Resource) {
		r.rewatch = append(r.rewatch, brokenWatch{w.id(), within})
		r.stir(0)
	}
}

func (r *run) rewatched(w *watch) {
	if i := slices.IndexFunc(r.rewatch, func(b brokenWatch) bool { return b.id == w.id() }); i >= 0 {
		r.rewatch = slices.Delete(r.rewatch, i, i+1)
	}
}

func (r *run) pay(silence time.Duration) {
	r.owed -= silence
	for i := range r.rewatch {
		r.rewatch[i].owed -= silence
	}
	r.rewatch = slices.DeleteFunc(r.rewatch, func(b brokenWatch) bool { return b.owed <= 0 })
}

// settle keeps the operator running until check passes with it at rest.
func (r *run) settle(ctx context.Context, check func(context.Context) error) error {
	var failing error
	var silence time.Duration
	r.locked(func() { r.stir(0) })
	for last := -1; ; {
		moves, err := r.awaitRest(ctx)
		if err == nil {
			err = r.awaitLevel(ctx, func(*watch) bool { return true })
		}
		if err != nil && failing != nil {
			return fmt.Errorf("%w; the check last said: %w", err, failing)
		} else if err != nil {
			return err
		}
		var down, moved bool
		if r.locked(func() { down, moved = r.stayDown, r.release() || r.moves != moves }); down {
			return nil
		} else if moved {
			continue
		}

		failing = check(ctx)
		r.locked(func() { moved = r.moves != moves || r.inFlight > 0 })
		if moves != last {
			last, silence = moves, 0
		}
		switch {
		case moved:
		case failing == nil:
			return nil
		case silence >= r.opts.Patience:
			return fmt.Errorf("the check still fails after %v of silence from the operator: %w", r.opts.Patience, failing)
		default:
			silence += recheck
			r.locked(func() { r.owed = max(r.owed, recheck) })
		}
	}
}

// awaitRest starts the operator whenever it is down, and returns the count of
// its moves once all silence that is owed has passed.
func (r *run) awaitRest(ctx context.Context) (moves int, err error) {
	moves = -1
	for since := time.Now(); ; {
		var start, rest bool
		r.locked(func() {
			if r.inFlight == 0 && r.moves == moves {
				r.pay(min(time.Since(since), maxSpan))
				rest = r.owed <= 0 && len(r.rewatch) == 0
			}
			moves, since, err = r.moves, time.Now(), r.broken
			start = r.needsStart() && !r.stayDown
		})
		switch {
		case err != nil:
			return 0, err
		case start:
			err = r.start(ctx)
		case rest:
			return moves, nil
		default:
			err = sleep(ctx, tick)
			r.idle.await(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
}
