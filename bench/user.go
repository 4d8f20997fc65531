package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// users is how many creates or deletes are in flight.
	users = 8
	// patience is how long a run may go without progress.
	patience = 2 * time.Minute
)

func newThing(namespace string, index int) *Thing {
	return &Thing{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("thing-%06d", index)}, Spec: ThingSpec{Index: index}}
}

// isReady wants the whole status, which some reconcilers write in two steps.
func isReady(t *Thing) bool {
	return t.Status.ID != "" && t.Status.ObservedGeneration == t.Generation && meta.IsStatusConditionTrue(t.Status.Conditions, ready)
}

// createAll returns the time from the first create until all n are Ready.
func (c *cluster) createAll(ctx context.Context, namespace string, n int) (time.Duration, error) {
	return c.drive(ctx, namespace, n,
		func(ctx context.Context, t *Thing) error { return c.user.Create(ctx, t) },
		func(_ watch.EventType, t *Thing) bool { return isReady(t) })
}

// deleteAll returns the time from the first delete until all n are gone.
func (c *cluster) deleteAll(ctx context.Context, namespace string, n int) (time.Duration, error) {
	return c.drive(ctx, namespace, n,
		func(ctx context.Context, t *Thing) error { return c.user.Delete(ctx, t) },
		func(e watch.EventType, _ *Thing) bool { return e == watch.Deleted })
}

// drive acts on each object, and watches until each is done. The watch keeps
// no objects, so the heap holds only the operator's.
func (c *cluster) drive(ctx context.Context, namespace string, n int, act func(context.Context, *Thing) error, done func(watch.EventType, *Thing) bool) (time.Duration, error) {
	var wg sync.WaitGroup
	ctx, cancel := context.WithCancelCause(ctx)
	defer wg.Wait()
	defer cancel(nil)
	events, err := c.watchFromNow(ctx, namespace)
	if err != nil {
		return 0, err
	}
	defer events.Stop()

	started := time.Now()
	for first := range users {
		wg.Go(func() {
			for i := first; i < n && ctx.Err() == nil; i += users {
				if err := act(ctx, newThing(namespace, i)); err != nil {
					cancel(err)
				}
			}
		})
	}
	stuck := time.NewTimer(patience)
	defer stuck.Stop()
	seen := make([]bool, n)
	for left := n; left > 0; {
		select {
		case <-stuck.C:
			return 0, fmt.Errorf("%d of %d objects made no progress for %s", left, n, patience)
		case e := <-events.ResultChan():
			t, ok := e.Object.(*Thing)
			if !ok {
				return 0, errors.Join(fmt.Errorf("the watch ended: %v", e.Object), context.Cause(ctx))
			}
			if !seen[t.Spec.Index] && done(e.Type, t) {
				seen[t.Spec.Index] = true
				left--
				stuck.Reset(patience)
			}
		}
	}
	return time.Since(started), nil
}

func (c *cluster) watchFromNow(ctx context.Context, namespace string) (watch.Interface, error) {
	var list ThingList
	if err := c.user.List(ctx, &list, client.InNamespace(namespace), client.Limit(1)); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return c.user.Watch(ctx, &ThingList{}, &client.ListOptions{Namespace: namespace, Raw: &opts})
		},
	})
}
