package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// idleSide is an operator whose objects are all Ready.
type idleSide struct {
	*operator
	world    *world
	requests []reconcile.Request
}

type idleResult struct {
	cost
	requests int
}

func measureIdle(ctx context.Context, s settings) ([]line, error) {
	var results [][]idleResult
	err := withIdle(ctx, kit(), s, func(ours idleSide) error {
		return withIdle(ctx, careful(), s, func(theirs idleSide) (err error) {
			results, err = alternate(ctx, []idleSide{ours, theirs}, s.batches, func(side idleSide, _ bool) (idleResult, error) {
				return side.passes(ctx, s.operations)
			})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	compare := func(measure string, figure func(idleResult) float64, t target) line {
		return line{"A reconcile that changes nothing", measure, sampleOf(results[0], figure), careful().name, sampleOf(results[1], figure), t}
	}
	return []line{
		compare("requests", func(r idleResult) float64 { return float64(r.requests) }, exactly(0)),
		compare("CPU, ns", idleResult.cpu, atMostTimes(1)),
		compare("allocations", idleResult.allocs, target{}),
	}, nil
}

// withIdle runs f beside an operator that has nothing left to do.
func withIdle(ctx context.Context, who contender, s settings, f func(idleSide) error) error {
	return withCluster(ctx, func(c *cluster) (err error) {
		side := idleSide{world: &world{objects: make([]external, s.objects)}}
		if side.operator, err = startOperator(ctx, c, who, side.world, s.workers); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, side.stop()) }()
		if _, err := c.createAll(ctx, side.namespace, s.objects); err != nil {
			return err
		}
		if err := side.settle(ctx, s.objects); err != nil {
			return err
		}
		for i := range s.objects {
			side.requests = append(side.requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(newThing(side.namespace, i))})
		}
		return f(side)
	})
}

// passes calls the reconciler directly, since the queue would add the same to both.
func (side idleSide) passes(ctx context.Context, n int) (idleResult, error) {
	side.counter.Reset()
	runs := side.world.runs.Load()
	var failure error
	c, err := batch(n, func(i int) {
		if _, err := side.reconciler.Reconcile(ctx, side.requests[i%len(side.requests)]); err != nil {
			failure = err
		}
	})
	if ran := side.world.runs.Load() - runs; failure == nil && ran != int64(n) {
		failure = fmt.Errorf("%d reconciles ran the hook %d times", n, ran)
	}
	requests := side.counter.Requests()
	return idleResult{c, len(requests.Writes()) + len(requests.Reads())}, cmp.Or(err, failure)
}
