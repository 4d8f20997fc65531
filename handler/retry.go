package handler

import (
	"context"
	"errors"
	"math/bits"
	"sync"
	"time"
	"weak"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	firstBackoff = 10 * time.Millisecond
	// longestTurn is how long a retry keeps the next one waiting.
	longestTurn = 2 * time.Second
	// retryTimeout is above the minute that the API server gives a request.
	retryTimeout = 2 * time.Minute
	// shutdownPoll is how often a running retry looks at its queue. A handler
	// has no other way to learn that its controller has stopped.
	shutdownPoll = 100 * time.Millisecond
)

// retry is one version of an object that is still to be mapped. A newer version
// does not replace it, because the two may map to different requests.
type retry[T client.Object] struct {
	obj      T
	to       destination
	failures uint
	backoff  wait.Backoff
	cancel   context.CancelFunc
	values   []value // of obj; the backlog reads them when it must choose
}

// retryLater follows the failure of an event's own call.
func (h *mapHandler[T]) retryLater(ctx context.Context, to destination, obj T, err error) {
	// controller-runtime's sources cancel ctx as soon as the handler returns.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &retry[T]{obj: obj, to: to, backoff: h.backoff, cancel: cancel}
	if h.report(ctx, r, err) {
		h.backlog.add(r)
		h.schedule(ctx, r)
	}
}

// report counts and logs a failure, and says whether to try again.
func (h *mapHandler[T]) report(ctx context.Context, r *retry[T], err error) (again bool) {
	if r.to.queue.ShuttingDown() || ctx.Err() != nil {
		return false
	}
	h.failures.Inc()
	r.failures++
	logger := log.FromContext(ctx, "handler", h.name, "object", client.ObjectKeyFromObject(r.obj))
	if errors.Is(err, reconcile.TerminalError(nil)) {
		logger.Error(err, "Cannot map the object to requests")
		return false
	}
	// In an outage every event fails, so log only failures 1, 2, 4, 8 and so on.
	if bits.OnesCount(r.failures) == 1 {
		logger.Error(err, "Failed to map the object to requests; will retry", "failures", r.failures)
	}
	return true
}

// schedule makes the next attempt. A waiting retry is only a timer, so a stopped
// controller leaves no goroutine behind. The timer holds no version that the
// backlog has let go.
func (h *mapHandler[T]) schedule(ctx context.Context, r *retry[T]) {
	held := weak.Make(r)
	time.AfterFunc(r.backoff.Step(), func() {
		r := held.Value()
		if r == nil {
			return
		}
		if err := h.attempt(ctx, r); err != nil && h.report(ctx, r, err) {
			h.schedule(ctx, r)
		} else {
			h.backlog.remove(r)
		}
	})
}

func (h *mapHandler[T]) attempt(ctx context.Context, r *retry[T]) error {
	// Many failed events must not become many concurrent calls to whatever made them fail.
	select {
	case h.turn <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	endTurn := sync.OnceFunc(func() { <-h.turn })
	defer endTurn()
	defer time.AfterFunc(longestTurn, endTurn).Stop()
	if r.to.queue.ShuttingDown() || ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	go wait.UntilWithContext(ctx, func(context.Context) {
		if r.to.queue.ShuttingDown() {
			cancel()
		}
	}, shutdownPoll)

	requests, err := h.fn(ctx, r.obj)
	r.to.add(requests, map[reconcile.Request]struct{}{})
	return err
}
