package activity

import (
	"context"
	"runtime/metrics"
	"time"

	"golang.org/x/sync/singleflight"
)

// maxBusy ends the wait for idleness in a process that other tests keep busy.
const maxBusy = time.Second

// observer lets all who wait, in any sweep, share one goroutine that reads the
// scheduler's counts. Several would keep seeing each other run.
var observer singleflight.Group

// awaitScheduler returns at a moment when no goroutine of this process has work
// to do. Unlike a pause of fixed length, that shows that the operator has dealt
// with all it was sent, however little CPU the machine gives it.
func awaitScheduler(ctx context.Context) {
	idle := observer.DoChan("", func() (any, error) {
		samples := []metrics.Sample{
			{Name: "/sched/goroutines/running:goroutines"},
			{Name: "/sched/goroutines/runnable:goroutines"},
		}
		awaitIdle(func() bool {
			metrics.Read(samples)
			return samples[0].Value.Uint64()+samples[1].Value.Uint64() > 1
		})
		return struct{}{}, nil
	})
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

// awaitIdle takes two readings in a row, since one can miss work that is being
// handed over, or is in a system call.
func awaitIdle(busy func() bool) {
	for idle, start := 0, time.Now(); idle < 2 && time.Since(start) < maxBusy; {
		time.Sleep(time.Millisecond)
		idle++
		if busy() {
			idle = 0
		}
	}
}
