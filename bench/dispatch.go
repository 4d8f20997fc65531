package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/source"
)

// tappedInformer never runs. It hands over the handler that a source
// registers, so that only the code under comparison is timed.
type tappedInformer struct {
	toolscache.SharedIndexInformer
	handler toolscache.ResourceEventHandler
}

func newTappedInformer() *tappedInformer {
	return &tappedInformer{SharedIndexInformer: toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, &Thing{}, 0, nil)}
}

func (i *tappedInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handler = h
	return i.SharedIndexInformer.AddEventHandlerWithOptions(h, opts)
}

// countingQueue is a priority queue, as a controller's is, that only counts.
type countingQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	added int
}

func (q *countingQueue) Add(reconcile.Request) { q.added++ }
func (q *countingQueue) AddWithOpts(_ priorityqueue.AddOpts, items ...reconcile.Request) {
	q.added += len(items)
}

func toOwner(_ context.Context, t *Thing) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: t.Namespace}}}
}

func measureDispatch(ctx context.Context, s settings) ([]line, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ours, theirs, queue := newTappedInformer(), newTappedInformer(), &countingQueue{}
	h, err := handler.New("bench", func(ctx context.Context, t *Thing) ([]reconcile.Request, error) { return toOwner(ctx, t), nil }, handler.Options{})
	if err != nil {
		return nil, err
	}
	src, err := source.New("bench", ours, h, source.Options[*Thing]{})
	if err != nil {
		return nil, err
	}
	peer := &ctrlsource.TypedInformer[*Thing, reconcile.Request]{Informer: theirs, Handler: ctrlhandler.TypedEnqueueRequestsFromMapFunc(toOwner)}
	for _, src := range []ctrlsource.Source{src, peer} {
		if err := src.Start(ctx, queue); err != nil {
			return nil, err
		}
	}

	before, after := newThing("default", 0), newThing("default", 0)
	before.ResourceVersion, after.ResourceVersion = "1", "2"
	results, err := alternate(ctx, []*tappedInformer{ours, theirs}, s.batches, func(informer *tappedInformer, _ bool) (cost, error) {
		queue.added = 0
		c, err := batch(s.operations, func(i int) {
			switch i % 4 {
			case 0:
				informer.handler.OnAdd(before, i%8 == 0)
			case 1, 2:
				informer.handler.OnUpdate(before, after)
			default:
				informer.handler.OnDelete(after)
			}
		})
		if err == nil && queue.added != s.operations {
			err = fmt.Errorf("%d events queued %d requests", s.operations, queue.added)
		}
		return c, err
	})
	if err != nil {
		return nil, err
	}
	compare := func(measure string, figure func(cost) float64) line {
		return line{"Event dispatch", measure, sampleOf(results[0], figure), "TypedInformer and map handler", sampleOf(results[1], figure), atMostTimes(1.05)}
	}
	return []line{compare("time per event, ns", cost.time), compare("allocations per event", cost.allocs)}, nil
}
