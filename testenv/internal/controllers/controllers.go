// Package controllers stands in for the parts of kube-controller-manager that
// an operator's tests notice. It is a client, and so works on either server.
//
// Each controller is a pure function from a snapshot of the cluster's metadata
// to actions. One goroutine plans on its caches after every event; Settle plans
// on what the server lists.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// Options says which controllers run.
type Options struct {
	GarbageCollection, NamespaceDeletion, Rollouts bool
}

// action is one step for one object.
type action struct {
	object object
	do     func(context.Context, *cluster) error
	// final means that it relies on there being no further object, which a
	// cache cannot show.
	final bool
	// once means that it depends on more than the metadata, and may find nothing
	// to write. It is not repeated until the object changes.
	once bool
}

// Manager runs the controllers.
type Manager struct {
	opts    Options
	cluster *cluster
	queue   workqueue.TypedRateLimitingInterface[struct{}]

	mu       sync.Mutex // held for a whole pass
	rollouts rolloutStates
	// done holds the resourceVersion at which an object's once action succeeded.
	done map[types.UID]string
	// settledAt is the last revision of the server at which nothing was left to do.
	settledAt string
}

// New learns the built-in kinds, so call it before any CRD is installed.
func New(ctx context.Context, cfg *rest.Config, opts Options) (*Manager, error) {
	wanted := func(k kind) bool {
		return opts.GarbageCollection || opts.NamespaceDeletion || newWorkload(k.GroupKind) != nil
	}
	c, err := newCluster(ctx, cfg, wanted)
	if err != nil {
		return nil, err
	}
	return &Manager{opts: opts, cluster: c, rollouts: rolloutStates{}, done: map[types.UID]string{}}, nil
}

// Start runs the controllers until stop is called.
func (m *Manager) Start() (stop func() error) {
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	m.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](5*time.Millisecond, time.Second))
	var wg sync.WaitGroup
	wg.Go(func() {
		caches := startCaches(ctx, m.cluster, func() { m.queue.Add(struct{}{}) })
		defer caches.wait()
		for {
			key, stopped := m.queue.Get()
			if stopped {
				return
			}
			if err := m.reconcile(ctx, caches); err != nil {
				m.queue.AddRateLimited(key)
			} else {
				m.queue.Forget(key)
			}
			m.queue.Done(key)
		}
	})
	return func() error {
		cancel()
		m.queue.ShutDown()
		wg.Wait()
		return nil
	}
}

func (m *Manager) reconcile(ctx context.Context, caches *caches) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := m.plan(caches.snapshot(ctx))
	safe := slices.DeleteFunc(slices.Clone(all), func(a action) bool { return a.final })
	failed := m.run(ctx, safe...)
	if len(safe) == len(all) {
		return failed
	}
	live, err := m.cluster.snapshot(ctx)
	if err != nil {
		return err
	}
	return m.run(ctx, m.plan(live)...)
}

// Settle returns once the controllers have nothing to do, or an action has
// failed twice on one version of its object: the first time it may have lost a race.
func (m *Manager) Settle(ctx context.Context) error {
	type version struct {
		uid             types.UID
		resourceVersion string
	}
	failed := map[version]bool{}
	return wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(ctx context.Context) (bool, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		revision, err := m.cluster.revision(ctx)
		if err != nil || revision == m.settledAt {
			return true, err
		}
		live, err := m.cluster.snapshot(ctx)
		if err != nil {
			return false, err
		}
		actions := m.plan(live)
		for _, a := range actions {
			err, v := m.run(ctx, a), version{a.object.UID, a.object.ResourceVersion}
			if err != nil && failed[v] {
				return false, err
			}
			failed[v] = err != nil
		}
		if len(actions) == 0 {
			m.settledAt = revision
		}
		return len(actions) == 0, nil
	})
}

// plan returns at most one action for each object.
func (m *Manager) plan(s snapshot) []action {
	var all []action
	if m.opts.NamespaceDeletion {
		all = append(all, planNamespaces(s)...)
	}
	if m.opts.GarbageCollection {
		all = append(all, planGarbage(s)...)
	}
	if m.opts.Rollouts {
		all = append(all, planRollouts(s, m.rollouts)...)
	}
	planned := map[types.UID]bool{}
	return slices.DeleteFunc(all, func(a action) bool {
		skip := planned[a.object.UID] || a.once && m.done[a.object.UID] == a.object.ResourceVersion
		planned[a.object.UID] = true
		return skip
	})
}

func (m *Manager) run(ctx context.Context, actions ...action) error {
	var errs []error
	for _, a := range actions {
		if err := a.do(ctx, m.cluster); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", a.object, apierror.Refused(err)))
		} else if a.once {
			m.done[a.object.UID] = a.object.ResourceVersion
		}
	}
	return errors.Join(errs...)
}
