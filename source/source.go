package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/metrics"
)

// ErrWrongType means that an informer holds objects of another Go type than its
// source's handler takes.
var ErrWrongType = errors.New("wrong object type")

// Informer is what client-go's and controller-runtime's informers have in common.
type Informer interface {
	AddEventHandlerWithOptions(toolscache.ResourceEventHandler, toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(toolscache.ResourceEventHandlerRegistration) error
	HasSynced() bool
	IsStopped() bool
}

// Options configures [New].
type Options[T client.Object] struct {
	// Predicates must all accept an event for it to reach the handler. By
	// default every event does.
	Predicates []predicate.TypedPredicate[T]

	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
}

// New returns a source that passes the events of informer to h. The name
// identifies it in errors, logs and metrics. A source serves one controller; an
// informer may serve many sources. The source does not run the informer.
//
// If all that is left of a deleted object is its key, h gets an object with
// nothing but that namespace and name.
func New[T client.Object, R comparable](name string, informer Informer, h handler.TypedEventHandler[T, R], opts Options[T]) (ctrlsource.TypedSyncingSource[R], error) {
	switch {
	case name == "":
		return nil, errors.New("source has no name: give it one for errors, logs and metrics")
	case isNil(informer):
		return nil, fmt.Errorf("source %q: the informer is nil", name)
	case isNil(h):
		return nil, fmt.Errorf("source %q: the handler is nil", name)
	case slices.ContainsFunc(opts.Predicates, isNil):
		return nil, fmt.Errorf("source %q: a predicate is nil", name)
	}
	dropped, err := metrics.Register(opts.Registerer, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_source_dropped_events_total",
		Help: "Events that were dropped because their object was nil or of the wrong type.",
	}, []string{"source"}))
	if err != nil {
		return nil, fmt.Errorf("source %q: %w", name, err)
	}
	return &informerSource[T, R]{
		name:      name,
		informer:  informer,
		handler:   h,
		predicate: predicate.And(slices.Clone(opts.Predicates)...),
		dropped:   dropped.WithLabelValues(name),
	}, nil
}

type informerSource[T client.Object, R comparable] struct {
	name      string
	informer  Informer
	handler   handler.TypedEventHandler[T, R]
	predicate predicate.TypedPredicate[T]
	dropped   prometheus.Counter

	mu         sync.Mutex
	dispatcher *dispatcher[T, R] // nil until Start
	synced     <-chan struct{}
}

func (s *informerSource[T, R]) String() string { return fmt.Sprintf("source %q", s.name) }

func (s *informerSource[T, R]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[R]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dispatcher != nil {
		return fmt.Errorf("%s was started twice: make one source for each controller", s)
	}
	logger := log.FromContext(ctx, "source", s.name)
	d := &dispatcher[T, R]{source: s, ctx: log.IntoContext(ctx, logger), queue: queue, mismatched: make(chan struct{})}
	if ctx.Err() != nil {
		// The manager is shutting down, and may have stopped the informer already.
		s.dispatcher = d
		return nil
	}
	registration, err := s.informer.AddEventHandlerWithOptions(d, toolscache.HandlerOptions{Logger: &logger})
	if err != nil {
		return fmt.Errorf("start %s: %w", s, err)
	}
	s.dispatcher, s.synced = d, registration.HasSyncedChecker().Done()
	context.AfterFunc(ctx, func() {
		if err := s.informer.RemoveEventHandler(registration); err != nil {
			logger.Error(err, "Failed to remove the handler from the informer")
		}
	})
	return nil
}

// WaitForSync returns nil if the controller is stopped while it waits, as
// controller-runtime's sources do: a shutdown is not a failure to start.
func (s *informerSource[T, R]) WaitForSync(ctx context.Context) error {
	s.mu.Lock()
	d, synced := s.dispatcher, s.synced
	s.mu.Unlock()
	if d == nil {
		return fmt.Errorf("%s was not started", s)
	}
	select {
	case <-synced:
	case <-d.mismatched:
	case <-d.ctx.Done():
	case <-ctx.Done():
	}
	switch {
	case isClosed(d.mismatched):
		return fmt.Errorf("%s: %w", s, d.mismatch)
	case isClosed(synced), errors.Is(d.ctx.Err(), context.Canceled):
		return nil
	}
	return fmt.Errorf("%s did not sync: %w: %w", s, cmp.Or(ctx.Err(), d.ctx.Err()), whyNotSynced(s.informer))
}

// whyNotSynced gives the likely reason why a wait on informer has not ended.
func whyNotSynced(informer Informer) error {
	if informer.IsStopped() {
		return errors.New("the informer has stopped")
	}
	if informer.HasSynced() {
		return errors.New("the handler is still busy with the initial objects: make it faster, or raise CacheSyncTimeout")
	}
	if i, ok := informer.(interface{ HasStarted() bool }); ok && !i.HasStarted() {
		return errors.New("the informer was never started: start its factory or manager after creating it")
	}
	if i, ok := informer.(*filteredInformer); ok {
		if err := i.lastError.Load(); err != nil {
			return fmt.Errorf("the informer cannot list: %w", *err)
		}
	}
	return errors.New("the informer has not listed its objects: check that it runs, that the kind is installed, and that RBAC allows list and watch")
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// isNil also sees a nil pointer inside an interface.
func isNil[V any](v V) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
