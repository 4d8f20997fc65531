package crdguard

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/release"
)

// Annotation, "reconcilekit.dev/guard", suspends the guard and the installer for
// a CRD, and lifts its protection, while it has the value "off".
const Annotation = release.GuardAnnotation

const controllerName = "crdguard"

// Options configures [Add].
type Options struct {
	// ObserveOnly reports drift in Events and metrics, and repairs none. Off by
	// default.
	ObserveOnly bool
	// Protect keeps, for each CRD, a ValidatingAdmissionPolicy and a binding
	// that deny its deletion. They outlive the guard. Off by default.
	Protect bool
	// Recorder receives the Events. The default is the manager's.
	Recorder events.EventRecorder
	// Registerer receives the metrics. The default is controller-runtime's.
	Registerer prometheus.Registerer
}

// Add makes mgr guard the CRDs of set. It does not replace installing them
// before the manager starts, which controllers of their kinds need.
//
// Pass the options with which they are installed. The guard never uses
// Downgrade, Migrate, Force or Progress, and with DryRun it only observes. The
// FieldManager also writes the policies of Protect, by default as "crdguard".
func Add(mgr manager.Manager, set *crdinstall.Set, install crdinstall.Options, opts Options) error {
	if err := add(mgr, set, install, opts); err != nil {
		return fmt.Errorf("add CRD guard: %w", err)
	}
	return nil
}

func add(mgr manager.Manager, set *crdinstall.Set, install crdinstall.Options, opts Options) error {
	opts.ObserveOnly = opts.ObserveOnly || install.DryRun
	switch {
	case mgr == nil:
		return errors.New("the manager is nil")
	case set == nil || len(set.Names()) == 0:
		return errors.New("the set holds no CRD; get one from crdinstall.Load")
	case opts.ObserveOnly && opts.Protect:
		return errors.New("a guard that only observes cannot write the policies of Protect; choose one")
	}
	g := &guard{set: set, release: install.Release, observeOnly: opts.ObserveOnly, histories: map[string]*history{}}
	for _, name := range set.Names() {
		g.histories[name] = &history{}
	}
	var err error
	g.installer, err = crdinstall.New(mgr.GetConfig(), crdinstall.Options{
		Release: install.Release, FieldManager: install.FieldManager, WaitTimeout: install.WaitTimeout,
		AllowLossyVersions: install.AllowLossyVersions || install.Force,
	})
	if err != nil {
		return err
	}
	client, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	g.crds = client.Resource(crdResource())
	if g.watcher, err = newWatcher(client, set.Names(), opts.Protect); err != nil {
		return err
	}
	if opts.Protect {
		if g.protector, err = newProtector(mgr, set.Names(), install.FieldManager); err != nil {
			return err
		}
	}
	if opts.Recorder == nil {
		opts.Recorder = mgr.GetEventRecorder(controllerName)
	}
	if g.reporter, err = newReporter(opts.Recorder, opts.Registerer, set.Names()); err != nil {
		return err
	}

	log := mgr.GetLogger().WithValues("controller", controllerName)
	c, err := controller.NewTyped(controllerName, mgr, controller.TypedOptions[string]{
		Reconciler:              g,
		MaxConcurrentReconciles: len(set.Names()), // one that waits holds up no other
		NeedLeaderElection:      new(true),
		SkipNameValidation:      new(true), // a process may guard several sets
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[string](250*time.Millisecond, 5*time.Minute),
		LogConstructor: func(name *string) logr.Logger {
			if name == nil {
				return log
			}
			return log.WithValues("crd", *name)
		},
	})
	if err != nil {
		return err
	}
	return errors.Join(mgr.Add(g.watcher), c.Watch(watcherSource{g.watcher}))
}
