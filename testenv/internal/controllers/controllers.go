// Package controllers stands in for the parts of kube-controller-manager that
// an operator's tests notice. It is a client, and so works on either server.
//
// The garbage collector and the namespace controller are pure functions from a
// snapshot of the cluster's metadata to actions. Package workloads decides the
// rest. In the background both plan on what the watches report; Settle plans on
// what the server lists.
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
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers/workloads"
)

// Options says which controllers run.
type Options struct {
	GarbageCollection, NamespaceDeletion bool
	workloads.Options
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

	mu       sync.Mutex // held for a whole pass
	executor *executor
	// done holds the resourceVersion at which an object's once action succeeded.
	done map[types.UID]string
	// settledAt is a revision of the server, up to which no write leaves anything to do.
	settledAt uint64
}

// New learns the built-in kinds, so call it before any CRD is installed.
func New(ctx context.Context, cfg *rest.Config, opts Options) (*Manager, error) {
	wanted := func(k kind) bool {
		return opts.GarbageCollection || opts.NamespaceDeletion || opts.Reads(k.GroupKind)
	}
	c, err := newCluster(ctx, cfg, wanted)
	if err != nil {
		return nil, err
	}
	if opts.Pods {
		if err := createNode(ctx, c.typed); err != nil {
			return nil, fmt.Errorf("create the node: %w", err)
		}
	}
	opts.Before131 = c.version.LessThan(version.MajorMinor(1, 31))
	return &Manager{opts: opts, cluster: c, executor: newExecutor(c, opts.Options), done: map[types.UID]string{}}, nil
}

// Start runs the controllers until stop is called.
func (m *Manager) Start() (stop func() error) {
	// A write that is cut off goes on in the server, which is about to stop. So requests get time to end.
	requests, abort := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	ctx, cancel := context.WithCancel(requests)
	var wg sync.WaitGroup
	wg.Go(func() {
		changed := make(signal, 1)
		caches := startCaches(ctx, m.cluster, changed.raise)
		defer caches.wait()
		changed.each(ctx, func() bool {
			objects, err := m.collect(ctx, caches)
			select { // Each plan looks at every object, so a large cluster gets fewer.
			case <-time.After(time.Duration(objects) * 20 * time.Microsecond):
			case <-ctx.Done():
			}
			return err == nil
		})
	})
	wg.Go(func() {
		changed := make(signal, 1)
		wait := m.executor.watch(ctx, changed.raise)
		defer wait()
		changed.each(ctx, func() bool {
			m.locked(m.executor.world.Retry)
			busy, ok := true, true
			for busy && ctx.Err() == nil { // Settle can come between the steps.
				m.locked(func() {
					m.executor.enterEvents()
					busy, _ = m.executor.step(requests)
					ok = !m.executor.world.Failing()
				})
			}
			return ok
		})
	})
	return func() error {
		cancel()
		defer abort()
		defer time.AfterFunc(2*time.Second, abort).Stop()
		wg.Wait()
		return nil
	}
}

// signal says that something has changed.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// each calls pass after each signal, and with a back-off while it fails, until ctx ends.
func (s signal) each(ctx context.Context, pass func() (ok bool)) {
	var retry <-chan time.Time
	for delay := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-s:
		case <-retry:
		}
		if pass() {
			delay, retry = 0, nil
		} else {
			delay = min(2*delay+5*time.Millisecond, time.Second)
			retry = time.After(delay)
		}
	}
}

func (m *Manager) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// collect also returns how many objects there are.
func (m *Manager) collect(ctx context.Context, caches *caches) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	cached := caches.snapshot(ctx)
	all, objects := m.plan(cached), len(cached.objects)
	safe := slices.DeleteFunc(slices.Clone(all), func(a action) bool { return a.final })
	failed := m.run(ctx, safe...)
	if len(safe) == len(all) {
		return objects, failed
	}
	live, err := m.cluster.snapshot(ctx)
	if err != nil {
		return objects, err
	}
	return objects, m.run(ctx, m.plan(live)...)
}

// Set decides what becomes of an object, which need not exist yet, and then
// settles. It fails if anything in that namespace cannot be served.
func (m *Manager) Set(ctx context.Context, k workloads.Key, s workloads.Setting) error {
	m.locked(func() {
		m.executor.world.Set(k, s)
		m.settledAt = 0
	})
	if err := m.Settle(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.executor.world.Failures(k.Namespace)
}

// Settle returns once the controllers have done what follows from the writes so far, or an
// action has failed twice on one version of its object: the first time it may have lost a race.
// A workload that cannot be served is at rest, since it may be another test's.
func (m *Manager) Settle(ctx context.Context) error {
	type version struct {
		uid             types.UID
		resourceVersion string
	}
	failed := map[version]bool{}
	m.locked(func() {
		if m.executor.world.Failing() { // A webhook can change its mind without a write.
			m.executor.finish(ctx)
		}
	})
	goal, err := m.cluster.revision(ctx)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(ctx context.Context) (bool, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.settledAt >= goal { // perhaps by another call
			return true, nil
		}
		revision, err := m.cluster.revision(ctx)
		if err != nil {
			return false, err
		}
		live, err := m.cluster.snapshot(ctx)
		if err != nil {
			return false, err
		}
		if err := m.executor.catchUp(ctx, live, revision); err != nil {
			return false, err
		}
		mayLeaveGarbage, actions := m.executor.finish(ctx), m.plan(live)
		for _, a := range actions {
			err, v := m.run(ctx, a), version{a.object.UID, a.object.ResourceVersion}
			if err != nil && failed[v] {
				return false, err
			}
			failed[v] = err != nil
		}
		if len(actions) > 0 || mayLeaveGarbage || ctx.Err() != nil {
			return false, ctx.Err()
		}
		m.settledAt = revision
		return true, nil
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
	} else if m.opts.Workloads { // or the Pods of a deleted workload would stand in the way of the next
		all = append(all, planGarbage(s.only(m.opts.Reads))...)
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
