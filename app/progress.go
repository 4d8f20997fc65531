package app

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SaveProgress saves the status of a hook's object while the hook runs. Pass
// the hook's context and its object, which nothing else may be changing.
//
// The first call writes at once and returns the result. Later calls within
// [Options.ProgressInterval] return nil at once, and the last of them is
// written when the interval ends. A hook may ignore the error: its status is
// saved at its end in any case. Outside an App, as in a unit test, SaveProgress
// does nothing.
func SaveProgress(ctx context.Context, obj client.Object) error {
	if saver, ok := ctx.Value(progressKey{}).(progressSaver); ok {
		return saver.save(obj)
	}
	return nil
}

type progressKey struct{}

type progressSaver interface{ save(client.Object) error }

// progress coalesces the saves of one run of a hook.
type progress[T client.Object] struct {
	pass *pass[T]
	ctx  context.Context

	writing sync.Mutex // held during a write, which owns the pass
	timer   *time.Timer
	closed  bool

	mu      sync.Mutex
	pending *T
	cooling bool // from a write until an interval has passed without a call
}

func (p *progress[T]) save(obj client.Object) error {
	typed, ok := obj.(T)
	if !ok || obj.GetUID() != p.pass.read.GetUID() {
		return fmt.Errorf("save progress: %T %s is not the hook's object", obj, client.ObjectKeyFromObject(obj))
	}
	p.mu.Lock()
	p.pending = new(clone(typed))
	coalesce := p.cooling
	p.cooling = true
	p.mu.Unlock()
	if coalesce {
		return nil
	}
	return p.flush()
}

// flush writes the pending snapshot, and looks for another after the interval.
func (p *progress[T]) flush() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	snapshot := p.pending
	p.pending, p.cooling = nil, snapshot != nil
	p.mu.Unlock()
	if snapshot == nil || p.closed {
		return nil
	}
	err := p.pass.saveEarly(p.ctx, *snapshot)
	p.timer = time.AfterFunc(p.pass.app.opts.ProgressInterval, func() { _ = p.flush() })
	return err
}

// close waits for a write in flight, and prevents any more.
func (p *progress[T]) close() {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.closed = true
	if p.timer != nil {
		p.timer.Stop()
	}
}
