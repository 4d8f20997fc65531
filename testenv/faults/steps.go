package faults

import (
	"slices"
	"sync"
	"time"
)

// stepLog records the steps of a run. The last is the current one.
type stepLog struct {
	mu      sync.Mutex
	records []stepRecord
	// counts has the number of like events in the current step.
	counts map[string]int
}

func (l *stepLog) begin(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records, l.counts = append(l.records, stepRecord{name: name, began: time.Now()}), map[string]int{}
}

func (l *stepLog) update(change func(*stepRecord)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.records[len(l.records)-1])
}

func (l *stepLog) current() (now stepRecord) {
	l.update(func(s *stepRecord) { now = *s })
	return now
}

func (l *stepLog) all() []stepRecord {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

// count adds one event, and returns how many like it the step has had.
func (l *stepLog) count(what string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
	return l.counts[what]
}
