package faults

import (
	"context"
	"runtime/metrics"
	"sync"
	"time"
)

// maxBusy ends the wait for idleness in a process that other tests keep busy.
const maxBusy = time.Second

// idleness finds the moments at which no goroutine of this process has work to
// do. Unlike a pause of fixed length, such a moment shows that the operator has
// dealt with all it was sent, however little CPU the machine gives it.
type idleness struct {
	mu sync.Mutex
	// next is closed at the next idle moment. All who wait share one observer,
	// because several would keep seeing each other run.
	next chan struct{}
}

func (i *idleness) await(ctx context.Context) {
	i.mu.Lock()
	if i.next == nil {
		i.next = make(chan struct{})
		go i.observe()
	}
	next := i.next
	i.mu.Unlock()
	select {
	case <-next:
	case <-ctx.Done():
	case <-time.After(maxBusy):
	}
}

func (i *idleness) observe() {
	samples := []metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}
	// The counts are approximate, and miss a goroutine in a system call, so it
	// takes two readings in a row.
	for idle, start := 0, time.Now(); idle < 2 && time.Since(start) < maxBusy; {
		time.Sleep(time.Millisecond)
		metrics.Read(samples)
		if idle++; samples[0].Value.Uint64()+samples[1].Value.Uint64() > 1 {
			idle = 0
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	close(i.next)
	i.next = nil
}
