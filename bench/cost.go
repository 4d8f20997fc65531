package main

import (
	"runtime"
	"syscall"
	"time"
)

// cost is that of one operation in a batch.
type cost struct{ nanos, cpuNanos, allocations float64 }

func (c cost) time() float64   { return c.nanos }
func (c cost) cpu() float64    { return c.cpuNanos }
func (c cost) allocs() float64 { return c.allocations }

// batch calls op n times. CPU time and allocations are the whole process's, so
// they include the garbage collector.
func batch(n int, op func(i int)) (cost, error) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpuBefore, err := cpuTime()
	if err != nil {
		return cost{}, err
	}
	started := time.Now()
	for i := range n {
		op(i)
	}
	elapsed := time.Since(started)
	cpuAfter, err := cpuTime()
	runtime.ReadMemStats(&after)
	return cost{per(elapsed, n), per(cpuAfter-cpuBefore, n), per(int64(after.Mallocs-before.Mallocs), n)}, err
}

func per[N ~int | ~int64](total N, n int) float64 { return float64(total) / float64(n) }

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

// liveHeap returns the bytes that are still reachable.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go in two steps
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
