package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// operator is a running contender. It must be the only one on its server.
type operator struct {
	namespace  string
	reconciler reconcile.Reconciler
	cache      cache.Cache
	counter    *counter
	stop       func() error

	begun, ended atomic.Int64 // reconciles
}

// startOperator returns once the cache has synced, with the counter at zero.
func startOperator(ctx context.Context, c *cluster, who contender, w *world, workers int) (*operator, error) {
	namespace, err := c.newNamespace(ctx)
	if err != nil {
		return nil, err
	}
	mgr, counter, err := c.newManager(workers)
	if err != nil {
		return nil, err
	}
	b, reconciler, err := who.build(mgr, w)
	if err != nil {
		return nil, err
	}
	o := &operator{namespace: namespace, reconciler: reconciler, cache: mgr.GetCache(), counter: counter}
	if err := b.Complete(o); err != nil {
		return nil, err
	}
	if _, err := o.cache.GetInformer(ctx, &Thing{}); err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- mgr.Start(running); cancel() }()
	o.stop = sync.OnceValue(func() error { cancel(); return <-done })
	if !o.cache.WaitForCacheSync(running) {
		return nil, errors.Join(errors.New("the cache did not sync"), o.stop())
	}
	if err := o.settle(running, 0); err != nil {
		return nil, errors.Join(err, o.stop())
	}
	counter.Reset()
	return o, nil
}

func (o *operator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	o.begun.Add(1)
	defer o.ended.Add(1)
	return o.reconciler.Reconcile(ctx, req)
}

// settle waits until the cache holds n objects, all Ready, and no reconcile has run
// for a quarter of a second. So a late write is counted too.
func (o *operator) settle(ctx context.Context, n int) error {
	last := o.ended.Load()
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, false, func(ctx context.Context) (bool, error) {
		if o.begun.Load() != last {
			last = o.ended.Load()
			return false, nil
		}
		var list ThingList
		if err := o.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return false, err
		}
		for i := range list.Items {
			if !isReady(&list.Items[i]) {
				return false, nil
			}
		}
		return len(list.Items) == n, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the operator to come to rest with %d objects: %w", n, err)
	}
	return nil
}

// drain returns the requests on Things since the last call, and frees their memory.
func (o *operator) drain() (writes, reads int) {
	requests := o.counter.Requests().For("things")
	o.counter.Reset()
	return len(requests.Writes()), len(requests.Reads())
}
