package handler

import (
	"context"
	"errors"
	"math/bits"
	"sync"
	"time"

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
	key      client.ObjectKey
	obj      version[T]
	to       destination
	failures uint
	backoff  wait.Backoff
}

// failed reports err and schedules the next attempt. A waiting retry is only a
// timer, so a stopped controller leaves no goroutine behind.
func (h *mapHandler[T]) failed(ctx context.Context, r *retry[T], err error) {
	if r.to.queue.ShuttingDown() {
		return
	}
	h.failures.Inc()
	r.failures++
	logger := log.FromContext(ctx, "handler", h.name, "object", r.key)
	if errors.Is(err, reconcile.TerminalError(nil)) {
		logger.Error(err, "Cannot map the object to requests")
		return
	}
	// In an outage every event fails, so log only failures 1, 2, 4, 8 and so on.
	if bits.OnesCount(r.failures) == 1 {
		logger.Error(err, "Failed to map the object to requests; will retry", "failures", r.failures)
	}
	h.pending.Inc()
	time.AfterFunc(r.backoff.Step(), func() {
		defer h.pending.Dec()
		if err := h.attempt(ctx, r); err != nil {
			h.failed(ctx, r, err)
		}
	})
}

func (h *mapHandler[T]) attempt(ctx context.Context, r *retry[T]) error {
	// Many failed events must not become many concurrent calls to whatever made them fail.
	h.turn <- struct{}{}
	endTurn := sync.OnceFunc(func() { <-h.turn })
	defer endTurn()
	defer time.AfterFunc(longestTurn, endTurn).Stop()
	if r.to.queue.ShuttingDown() {
		return nil
	}
	obj, err := r.obj()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	go wait.UntilWithContext(ctx, func(context.Context) {
		if r.to.queue.ShuttingDown() {
			cancel()
		}
	}, shutdownPoll)

	requests, err := h.fn(ctx, obj)
	r.to.add(requests, map[reconcile.Request]struct{}{})
	return err
}
