package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
)

const shards, shardLabel = 3, "shard"

// replica is the operator of one shard, or with no selector that of all objects.
type replica struct {
	selector string
	objects  int
}

func measureShards(ctx context.Context, s settings) ([]line, error) {
	var heaps [][]float64
	err := withCluster(ctx, func(c *cluster) (err error) {
		heaps, err = shardHeaps(ctx, c, s)
		return err
	})
	if err != nil {
		return nil, err
	}
	var lines []line
	for shard, heap := range heaps[1:] {
		lines = append(lines, line{
			fmt.Sprintf("%d objects, %d shards", s.shardedObjects, shards), fmt.Sprintf("heap of shard %d, MiB", shard),
			heap, "one replica", heaps[0], atMostTimes(0.4),
		})
	}
	return lines, nil
}

// shardHeaps returns the heap of one replica for all objects, then that of each
// shard, in MiB. They run one at a time, so that each has this process's heap to
// itself, and each starts over objects that are Ready.
func shardHeaps(ctx context.Context, c *cluster, s settings) ([][]float64, error) {
	n := s.shardedObjects
	w := &world{objects: make([]external, n)}
	first, err := startOperator(ctx, c, kit(), w, s.workers)
	if err != nil {
		return nil, err
	}
	_, err = c.drive(ctx, first.namespace, n, func(ctx context.Context, t *Thing) error {
		t.Labels = map[string]string{shardLabel: strconv.Itoa(t.Spec.Index % shards)}
		return c.user.Create(ctx, t)
	}, func(_ watch.EventType, t *Thing) bool { return isReady(t) })
	if err = errors.Join(err, first.stop()); err != nil {
		return nil, err
	}

	replicas := []replica{{"", n}}
	for shard := range shards {
		replicas = append(replicas, replica{fmt.Sprintf("%s=%d", shardLabel, shard), (n + shards - 1 - shard) / shards})
	}
	return alternate(ctx, replicas, s.scaleRepeats, func(r replica, _ bool) (float64, error) { return r.heap(ctx, c, w, s.workers) })
}

// heap returns all that the replica holds at rest, once it has reconciled each of its objects.
func (r replica) heap(ctx context.Context, c *cluster, w *world, workers int) (mib float64, err error) {
	before, runs := liveHeap(), w.runs.Load()
	opts := manager.Options{
		Scheme:     c.user.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)},
	}
	if err := app.Shard(&opts, r.selector, &Thing{}); err != nil {
		return 0, err
	}
	mgr, err := manager.New(c.Config(), opts)
	if err != nil {
		return 0, err
	}
	b, reconciler, err := kit().build(mgr, w)
	if err != nil {
		return 0, err
	}
	if err := b.Complete(reconciler); err != nil {
		return 0, err
	}

	running, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- mgr.Start(running); stop() }()
	err = wait.PollUntilContextTimeout(running, 250*time.Millisecond, patience, false, func(context.Context) (bool, error) {
		return w.runs.Load()-runs >= int64(r.objects), nil
	})
	mib = per(liveHeap()-before, 1<<20)
	stop()
	if err := errors.Join(err, <-done); err != nil {
		return 0, fmt.Errorf("selector %q: %w", r.selector, err)
	}
	if ran := w.runs.Load() - runs; ran != int64(r.objects) {
		return 0, fmt.Errorf("selector %q has %d objects, but the hook ran %d times", r.selector, r.objects, ran)
	}
	log.Printf("  selector %q, %d objects: %.1f MiB", r.selector, r.objects, mib)
	return mib, nil
}
