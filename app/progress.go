package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/writer"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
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
	if saver, ok := ctx.Value(hookKey{}).(progressSaver); ok {
		return saver.save(obj)
	}
	return nil
}

// Checkpoint saves the status of a hook's object now, and returns nil only if all
// of it is stored and ctx has not ended. Call it before a step that cannot be
// undone, and do not take that step after an error. Pass the hook's context and its
// object, which nothing else may be changing.
//
// It costs one write, or none if the status is stored already. Outside an App
// nothing can be stored, so it fails.
func Checkpoint(ctx context.Context, obj client.Object) error {
	saver, ok := ctx.Value(hookKey{}).(progressSaver)
	if !ok {
		return errors.New("checkpoint: the context is not that of a hook which an App runs")
	}
	err := saver.checkpoint(obj)
	err = cmp.Or(err, context.Cause(ctx))
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

type progressSaver interface {
	save(client.Object) error
	checkpoint(client.Object) error
}

// progress coalesces the saves of one run of a hook.
type progress[T client.Object] struct {
	ctx      context.Context
	writer   *writer.Writer[T]
	uid      types.UID
	interval time.Duration

	writing sync.Mutex // held during a write, since the writer is not safe for concurrent use
	timer   *time.Timer
	closed  bool

	mu         sync.Mutex
	pending    *T
	coalescing bool // from a write until an interval has passed without a call
}

func (p *progress[T]) snapshot(obj client.Object) (T, error) {
	typed, ok := obj.(T)
	if !ok || isNil(obj) || obj.GetUID() != p.uid {
		return typed, fmt.Errorf("this %T is not the hook's object", obj)
	}
	return statusdiff.Snapshot(typed), nil
}

func (p *progress[T]) checkpoint(obj client.Object) error {
	snapshot, err := p.snapshot(obj)
	if err != nil {
		return err
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.closed {
		return errors.New("the hook has returned")
	}
	p.mu.Lock()
	p.pending = nil // it is older
	p.mu.Unlock()
	return p.writer.Checkpoint(p.ctx, snapshot)
}

func (p *progress[T]) save(obj client.Object) error {
	snapshot, err := p.snapshot(obj)
	if err != nil {
		return fmt.Errorf("save progress: %w", err)
	}
	p.mu.Lock()
	p.pending = &snapshot
	coalesce := p.coalescing
	p.coalescing = true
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
	p.pending, p.coalescing = nil, snapshot != nil
	p.mu.Unlock()
	if snapshot == nil || p.closed {
		return nil
	}
	err := p.writer.Checkpoint(p.ctx, *snapshot)
	p.timer = time.AfterFunc(p.interval, func() { _ = protect(p.flush) })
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
