package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// parent is a running operator whose Things own children.
type parent struct {
	client  client.Client
	write   writeChildren
	payload string
	counter *counter
	stop    func() error

	handled      []atomic.Int64 // the last generation of each owner that a reconcile finished
	advances     atomic.Int64   // how often one of those rose
	lastAdvance  atomic.Pointer[time.Time]
	begun, ended atomic.Int64 // reconciles
	lastErr      atomic.Pointer[error]
}

// startParent returns once the operator has handled each owner and is at rest,
// with the time from its set-up until it had handled the last.
func (r childrenRun) startParent(ctx context.Context, c *cluster) (*parent, time.Duration, error) {
	started := time.Now()
	mgr, counter, err := c.newManager(r.workers)
	if err != nil {
		return nil, 0, err
	}
	p := &parent{client: mgr.GetClient(), payload: strings.Repeat("x", r.payload), counter: counter, handled: make([]atomic.Int64, r.owners)}
	b := builder.ControllerManagedBy(mgr).For(&Thing{})
	if p.write, err = r.who.setUp(mgr, b); err != nil {
		return nil, 0, err
	}
	if err := b.Complete(p); err != nil {
		return nil, 0, err
	}
	running, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error { defer cancel(); return mgr.Start(running) })
	p.stop = func() error { cancel(); return group.Wait() }
	if err := p.await(running, r.owners); err != nil {
		return nil, 0, errors.Join(err, p.stop())
	}
	return p, p.lastAdvance.Load().Sub(started), nil
}

func (p *parent) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	p.begun.Add(1)
	defer p.ended.Add(1)
	t := &Thing{}
	err := p.client.Get(ctx, req.NamespacedName, t)
	if err == nil {
		err = p.write(ctx, workload{t, p.payload})
	}
	if err != nil {
		p.lastErr.Store(new(err))
	} else if p.handled[t.Spec.Index].Swap(t.Generation) != t.Generation {
		p.lastAdvance.Store(new(time.Now()))
		p.advances.Add(1)
	}
	return reconcile.Result{}, err
}

// await waits until n more generations have been handled, and then no reconcile has
// run for a quarter of a second. So a late write is counted too.
func (p *parent) await(ctx context.Context, n int) error {
	var ended, advances int64
	progressed := time.Now()
	defer p.advances.Store(0)
	return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(context.Context) (bool, error) {
		if now := p.advances.Load(); now != advances {
			advances, progressed = now, time.Now()
		}
		if time.Since(progressed) > patience {
			return false, errors.Join(fmt.Errorf("no rest after %d of %d owners", advances, n), *cmp.Or(p.lastErr.Load(), new(error)))
		}
		quiet := p.begun.Load() == ended
		ended = p.ended.Load()
		return quiet && advances >= int64(n), nil
	})
}

// perChild returns the requests for single children since the last call, divided
// by the children of so many owners. An informer's list or watch is none.
func (p *parent) perChild(owners int) float64 {
	requests := slices.DeleteFunc(p.counter.Requests(), func(r testenv.Request) bool {
		return r.Resource == "" || r.Verb == "list" || r.Verb == "watch"
	})
	p.counter.Reset()
	return per(len(requests), owners*len(childKinds()))
}

// forOwners calls do with each of the first n owners.
func forOwners(n int, namespace string, do func(*Thing) error) error {
	var group errgroup.Group
	group.SetLimit(users)
	for i := range n {
		group.Go(func() error { return do(newThing(namespace, i)) })
	}
	return group.Wait()
}
