package handler

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	firstBackoff = 10 * time.Millisecond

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
}

func newBackoff(limit time.Duration) wait.Backoff {
	return wait.Backoff{Duration: min(firstBackoff, limit), Factor: 2, Cap: limit, Steps: math.MaxInt}
}

// failed reports err and schedules the next attempt. A waiting retry is only a
// timer, so a stopped controller leaves no goroutine behind.
func (h *mapHandler[T]) failed(ctx context.Context, r retry[T], err error) {
	if r.to.queue.ShuttingDown() {
		return
	}
	h.failures.Inc()
	r.failures++
	logger := log.FromContext(ctx, "handler", h.name, "object", client.ObjectKeyFromObject(r.obj))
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
		// Many failed events must not become many concurrent calls to whatever made them fail.
		h.turn <- struct{}{}
		defer func() { <-h.turn }()
		h.attempt(ctx, r)
	})
}

// retryTimeout bounds each retry, since a handler runs its retries one at a time.
const retryTimeout = 30 * time.Second

func (h *mapHandler[T]) attempt(ctx context.Context, r retry[T]) {
	if r.to.queue.ShuttingDown() {
		return
	}
	attemptCtx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	go wait.UntilWithContext(attemptCtx, func(context.Context) {
		if r.to.queue.ShuttingDown() {
			cancel()
		}
	}, shutdownPoll)

	requests, err := h.fn(attemptCtx, r.obj)
	r.to.add(requests, map[reconcile.Request]struct{}{})
	if err != nil {
		h.failed(ctx, r, err)
	}
}
