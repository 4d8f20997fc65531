package testenv

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

// failedRuns has the error of each running test in which a [Run] has failed, by the test's name.
var failedRuns sync.Map

// runFailure returns that of a test, or of one that it is a subtest of.
func runFailure(tb testing.TB) (failure error) {
	failedRuns.Range(func(name, err any) bool {
		if strings.HasPrefix(tb.Name()+"/", name.(string)+"/") {
			failure = err.(error)
		}
		return failure == nil
	})
	return failure
}

// Run calls run, such as a manager's Start, in the background until stop is
// called or the test ends. Stop cancels its context and waits for it to return.
// An error from run, other than that cancellation, fails the test, and ends its
// [WaitFor] and [WaitGone] at once.
func Run(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	// Not tb.Context: that ends before the clean-ups that may still need run.
	ctx, cancel := context.WithCancel(context.Background())
	name := tb.Name()
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			tb.Errorf("testenv.Run: %v", err)
			failedRuns.Store(name, err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	tb.Cleanup(func() {
		stop()
		failedRuns.Delete(name)
	})
	return stop
}
