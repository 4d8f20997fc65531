package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/metrics"
)

// MapFunc names the objects to reconcile because obj changed.
//
// After an error it is called again with obj or a copy of it, unless the error wraps
// [reconcile.TerminalError]. Requests that it returns with an error are added
// all the same.
type MapFunc[T client.Object] func(ctx context.Context, obj T) ([]reconcile.Request, error)

// Options configures [New].
type Options struct {
	// MaxBackoff caps the delay between retries, which starts at 10 ms and
	// doubles. The default is 30 seconds.
	MaxBackoff time.Duration

	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
}

// New returns a handler that adds the requests that fn returns for each event.
// The name identifies it in logs and metrics. For the builder's Watches, T must
// be [client.Object].
func New[T client.Object](name string, fn MapFunc[T], opts Options) (ctrlhandler.TypedEventHandler[T, reconcile.Request], error) {
	switch {
	case name == "":
		return nil, errors.New("handler has no name: give it one for logs and metrics")
	case fn == nil:
		return nil, fmt.Errorf("handler %q: the map function is nil", name)
	case opts.MaxBackoff < 0:
		return nil, fmt.Errorf("handler %q: MaxBackoff must not be negative", name)
	}
	failures, err := metrics.Register(opts.Registerer, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_handler_map_errors_total",
		Help: "Calls of a map function that failed.",
	}, []string{"handler"}))
	if err != nil {
		return nil, fmt.Errorf("handler %q: %w", name, err)
	}
	pending, err := metrics.Register(opts.Registerer, prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconcilekit_handler_pending_retries",
		Help: "Versions of objects that wait to be mapped again.",
	}, []string{"handler"}))
	if err != nil {
		return nil, fmt.Errorf("handler %q: %w", name, err)
	}
	limit := cmp.Or(opts.MaxBackoff, 30*time.Second)
	return &mapHandler[T]{
		name:     name,
		fn:       fn,
		backoff:  wait.Backoff{Duration: min(firstBackoff, limit), Factor: 2, Cap: limit, Steps: math.MaxInt},
		turn:     make(chan struct{}, 1),
		failures: failures.WithLabelValues(name),
		pending:  pending.WithLabelValues(name),
	}, nil
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type mapHandler[T client.Object] struct {
	name     string
	fn       MapFunc[T]
	backoff  wait.Backoff
	failures prometheus.Counter
	pending  prometheus.Gauge
	turn     chan struct{} // holds a value while a retry runs
}

func (h *mapHandler[T]) Create(ctx context.Context, e event.TypedCreateEvent[T], q queue) {
	h.handle(ctx, destination{q, e.IsInInitialList}, whole, e.Object)
}

func (h *mapHandler[T]) Update(ctx context.Context, e event.TypedUpdateEvent[T], q queue) {
	resync := e.ObjectOld.GetResourceVersion() == e.ObjectNew.GetResourceVersion()
	h.handle(ctx, destination{q, resync}, packed, e.ObjectOld, e.ObjectNew)
}

func (h *mapHandler[T]) Delete(ctx context.Context, e event.TypedDeleteEvent[T], q queue) {
	h.handle(ctx, destination{queue: q}, whole, e.Object)
}

func (h *mapHandler[T]) Generic(ctx context.Context, e event.TypedGenericEvent[T], q queue) {
	h.handle(ctx, destination{queue: q}, whole, e.Object)
}

func (h *mapHandler[T]) handle(ctx context.Context, to destination, hold func(T) version[T], versions ...T) {
	added := map[reconcile.Request]struct{}{}
	for _, obj := range versions {
		requests, err := h.fn(ctx, obj)
		to.add(requests, added)
		if err != nil {
			// controller-runtime's sources cancel ctx as soon as the handler returns.
			h.failed(context.WithoutCancel(ctx), &retry[T]{key: client.ObjectKeyFromObject(obj), obj: hold(obj), to: to, backoff: h.backoff}, err)
		}
	}
}

// destination is where the requests of one event go.
type destination struct {
	queue       queue
	lowPriority bool
}

// add queues the requests that are not yet in added, and puts them there.
func (d destination) add(requests []reconcile.Request, added map[reconcile.Request]struct{}) {
	var low priorityqueue.PriorityQueue[reconcile.Request]
	if d.lowPriority {
		low, _ = d.queue.(priorityqueue.PriorityQueue[reconcile.Request])
	}
	for _, request := range requests {
		if _, ok := added[request]; ok {
			continue
		}
		added[request] = struct{}{}
		if low != nil {
			low.AddWithOpts(priorityqueue.AddOpts{Priority: new(ctrlhandler.LowPriority)}, request)
		} else {
			d.queue.Add(request)
		}
	}
}
