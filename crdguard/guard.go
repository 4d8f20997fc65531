package crdguard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/release"
)

// recheckPeriod catches what a gap in the watch hides.
const recheckPeriod = 10 * time.Minute

// guard reconciles one CRD, by name.
type guard struct {
	set         *crdinstall.Set
	release     string
	observeOnly bool
	installer   *crdinstall.Installer
	crds        metadata.ResourceInterface
	watcher     *watcher
	protector   *protector // nil without Protect
	reporter    *reporter
	// histories has fixed keys, and the queue gives each to one worker at a time.
	histories map[string]*history
}

type history struct {
	fight fight
	// reported is the last warning, so that a lasting state is one Event.
	reported string
}

func (g *guard) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	// Protection comes first, and failing at it must not hold up a repair.
	protectErr := g.protect(ctx, name)
	after, err := g.keep(ctx, name)
	if err = errors.Join(protectErr, err); err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return reconcile.Result{RequeueAfter: after}, nil
	}
	g.reporter.failures.WithLabelValues(name).Inc()
	g.report(ctx, name, corev1.EventTypeWarning, "RepairFailed", err.Error())
	return reconcile.Result{}, err
}

func (g *guard) protect(ctx context.Context, name string) error {
	seen := g.watcher.sighting(name)
	if g.protector == nil || seen.suspended {
		return nil
	}
	// A newer release may word its policy otherwise.
	return g.protector.ensure(ctx, name, release.Compare(seen.release, g.release) <= 0)
}

// keep checks the CRD, repairs it if it may, and says when the next reconcile is due.
func (g *guard) keep(ctx context.Context, name string) (time.Duration, error) {
	set, history := g.set.Only(name), g.histories[name]
	skews, err := g.installer.Check(ctx, set)
	if err != nil {
		return 0, err
	}
	skew := skews[0]
	g.reporter.setDrifted(name, !asShipped(skew))
	if asShipped(skew) {
		history.reported = ""
		return recheckPeriod, nil
	}
	// Read after the drift, so that a suspension which came before it shows.
	live, err := g.metadata(ctx, name)
	if err != nil {
		return 0, err
	}
	seen := g.watcher.sighting(name)
	switch decide(skew.State, live, seen, g.release, g.observeOnly) {
	case awaitWatch:
		return time.Second, nil
	case standBy:
		g.report(ctx, name, corev1.EventTypeNormal, "Suspended", fmt.Sprintf("Left alone until %s is removed: %s", Annotation, describe(skew, live)))
	case yield:
		if skew.State == crdinstall.Newer {
			g.reporter.setDrifted(name, false)
			g.report(ctx, name, corev1.EventTypeNormal, "Yielded", strings.TrimSpace("Left to the newer release "+seen.release))
		} else {
			g.report(ctx, name, corev1.EventTypeWarning, "Yielded", fmt.Sprintf("Left to the newer release %s: %s; if that release is gone, restart this one", seen.release, describe(skew, live)))
		}
	case awaitDeletion:
		g.report(ctx, name, corev1.EventTypeWarning, "Terminating", "The CRD is being deleted, and its instances with it")
	case observe:
		g.report(ctx, name, corev1.EventTypeWarning, "Drifted", "Not as shipped: "+describe(skew, live))
	case repair:
		if wait := history.fight.remaining(time.Now()); wait > 0 {
			g.report(ctx, name, corev1.EventTypeWarning, "Contested", fmt.Sprintf("Backing off for %s after %d repairs: %s; stop that writer, or annotate the CRD with %s=off",
				history.fight.pause, history.fight.repairs, describe(skew, live), Annotation))
			return wait, nil
		}
		return recheckPeriod, g.repair(ctx, set, describe(skew, live))
	}
	return recheckPeriod, nil
}

func (g *guard) repair(ctx context.Context, set *crdinstall.Set, drift string) error {
	results, err := g.installer.Apply(ctx, set)
	if err != nil {
		return err
	}
	name, action := results[0].Name, results[0].Action
	if action != crdinstall.Yielded && action != crdinstall.Suspended {
		g.reporter.setDrifted(name, false)
	}
	if action != crdinstall.Created && action != crdinstall.Updated {
		return nil // someone else was first
	}
	history := g.histories[name]
	history.fight, history.reported = history.fight.afterRepair(time.Now()), ""
	g.reporter.repairs.WithLabelValues(name).Inc()
	if action == crdinstall.Created {
		g.report(ctx, name, corev1.EventTypeWarning, "Recreated", "Created the missing CRD; any instances that it had are gone")
	} else {
		g.report(ctx, name, corev1.EventTypeNormal, "Restored", "Restored as shipped: "+drift)
	}
	return nil
}

// metadata returns nil if the CRD is absent.
func (g *guard) metadata(ctx context.Context, name string) (*metav1.ObjectMeta, error) {
	o, err := g.crds.Get(ctx, name, metav1.GetOptions{})
	if apierror.Gone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read CRD %s: %w", name, err)
	}
	return &o.ObjectMeta, nil
}

func describe(skew crdinstall.Skew, live *metav1.ObjectMeta) string {
	if len(skew.Changes) == 0 {
		return "the CRD is " + string(skew.State)
	}
	return fmt.Sprintf("%s changed %s", writers(live, skew.Changes), strings.Join(skew.Changes[:min(3, len(skew.Changes))], ", "))
}

// report sends an Event, unless it would repeat the last.
func (g *guard) report(ctx context.Context, name, eventType, reason, message string) {
	if history := g.histories[name]; history.reported != message {
		history.reported = message
		g.reporter.event(ctx, name, g.watcher.sighting(name).current, eventType, reason, message)
	}
}
