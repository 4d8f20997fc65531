package faults

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// Sweep plays a scenario without faults, and then once for each fault point, as
// a subtest of t. It starts and stops its own API servers. The test fails for
// [Failed], and also for [CouldNotTell], whose message starts with those words.
//
// It calls scenario anew for every run, concurrently. State that the operator
// and the checks share, such as a fake external store, belongs in that
// function's variables.
func Sweep(t *testing.T, scenario func(Cluster) Scenario, opts Options) {
	t.Helper()
	show := func(t *testing.T, r Result) {
		t.Helper()
		for _, note := range r.Notes {
			t.Log("note:", note)
		}
		if r.Err != nil {
			t.Errorf("%v\nrepeat it with:\n  %s", r.Err, runner.RepeatCommand(t.Name()))
		}
	}
	results := sweepAll(t.Context(), scenario, opts, func(at Point, play func() Result) {
		if at == (Point{}) {
			show(t, play())
			return
		}
		t.Run(at.String(), func(t *testing.T) {
			r := play()
			show(t, r)
			if r.Verdict == NotReached {
				t.SkipNow()
			}
		})
	})
	if results[0].Err != nil {
		t.FailNow()
	}
	t.Logf("faults: %s", results)
}

// Run is [Sweep] for use outside a test. If progress is not nil, it is told each
// result as soon as that is known, one call at a time. A mistake in the scenario
// or the options, and the end of ctx, are results with [CouldNotTell].
func Run(ctx context.Context, scenario func(Cluster) Scenario, opts Options, progress func(Result)) Results {
	var mu sync.Mutex
	return sweepAll(ctx, scenario, opts, func(_ Point, play func() Result) {
		r := play()
		mu.Lock()
		defer mu.Unlock()
		if progress != nil {
			progress(r)
		}
	})
}

// visitor is given each point, concurrently. It calls play unless it leaves the point out.
type visitor func(at Point, play func() Result)

func sweepAll(ctx context.Context, scenario func(Cluster) Scenario, opts Options, visit visitor) (results Results) {
	add := func(err error, notes ...string) {
		r := resultOf(Point{}, err, notes...)
		results = append(results, r)
		visit(Point{}, func() Result { return r })
	}
	s, err := newSweep(scenario, opts)
	if err != nil {
		add(err)
		return results
	}
	defer func() {
		if err := s.close(); err != nil {
			add(err)
		}
	}()
	err = s.record(ctx)
	add(err, s.plan.notes()...)
	if err != nil {
		return results
	}
	return slices.Concat(results, s.each(ctx, visit))
}
