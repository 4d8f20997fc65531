package testenv

import (
	"context"
	"errors"
	"sync"
	"testing"
)

// Run calls run, such as a manager's Start, in the background until stop is
// called or the test ends. Stop cancels its context and waits for it to return.
// An error from run, other than that cancellation, fails the test.
func Run(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	// Not tb.Context: that ends before the clean-ups that may still need run.
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			tb.Errorf("testenv.Run: %v", err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	tb.Cleanup(stop)
	return stop
}
