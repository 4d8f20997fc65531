package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// ErrPanicked ends a run whose operator has panicked, though it may have recovered.
var ErrPanicked = errors.New("the operator panicked")

// panicHandler is added to those of the process once, and handles one panic at a time.
var panicHandler struct {
	sync.Once
	sync.Mutex
}

// FailOnPanic ends the run at a panic from which controller-runtime, client-go or
// package app recovers. In a program, that must show in its output.
func (s *Supervisor) FailOnPanic() {
	s.failOnPanic.Store(true)
	panicHandler.Do(func() { utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, handlePanic) })
}

func (p *process) panicked(text string) {
	if p.run.Operator.failOnPanic.Load() && !p.dead() {
		p.run.abort(Finding(fmt.Errorf("%w: %s", ErrPanicked, text)))
	}
}

// labelGoroutine marks the goroutines that the operator starts. The context that a
// panic handler gets need not descend from the operator's.
func (p *process) labelGoroutine() {
	pprof.SetGoroutineLabels(pprof.WithLabels(p.ctx, pprof.Labels("operator", fmt.Sprintf("%p", p))))
}

func handlePanic(_ context.Context, v any) {
	panicHandler.Lock()
	defer panicHandler.Unlock()
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // Only a profile shows a goroutine's labels.
	for goroutine := range strings.SplitSeq(profile.String(), "\n\n") {
		if !strings.Contains(goroutine, "runtime/pprof.writeGoroutine") {
			continue
		}
		for r := range activeRuns.Range {
			if p := r.(*Run).Operator.current.Load(); p != nil && strings.Contains(goroutine, fmt.Sprintf(`"%p"`, p)) {
				p.panicked(fmt.Sprintf("panic: %v\n%s", v, debug.Stack()))
			}
		}
	}
}
