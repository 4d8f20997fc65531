package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/app/internal/hold"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// holdFinalizer names the finalizer on held objects after that of the referrers.
func (a *App[T]) holdFinalizer(own string) string { return own + "-of-" + strings.ToLower(a.gvk.Kind) }

func (a *App[T]) checkHold() error {
	if !slices.ContainsFunc(a.opts.RefKinds, func(k RefKind) bool { return k.Hold }) {
		return nil
	}
	name := a.holdFinalizer(a.opts.Finalizer)
	switch problems := validation.IsQualifiedName(name); {
	case a.hooks.Cleanup == nil:
		return errors.New("RefKind.Hold needs Hooks.Cleanup, for which it keeps the object")
	case !strings.Contains(name, "/"):
		return errors.New("RefKind.Hold needs an Options.Finalizer with a domain, such as example.com/cleanup")
	case len(problems) > 0:
		return fmt.Errorf("RefKind.Hold needs a shorter Options.Finalizer, to make %q: %s", name, strings.Join(problems, "; "))
	}
	return nil
}

// setUpHolder makes a holder also without Hold, for what an earlier release has held.
func (a *App[T]) setUpHolder() error {
	if a.opts.Finalizer == "" || len(a.opts.RefKinds) == 0 {
		return nil
	}
	config := hold.Config{
		Client: a.writes.Client, Live: a.writes.Live, Finalizer: a.holdFinalizer(a.opts.Finalizer), Kinds: map[schema.GroupKind]hold.Kind{},
		Shared: a.sharesFinalizer() || len(shardSelectors(a.cache, a.gvk.GroupKind())) > 0, Referrers: holdReferrers[T]{a},
		Logger: a.mgr.GetLogger().WithValues("controller", a.opts.Name), Observe: a.observeWrite,
	}
	for _, former := range a.opts.FormerFinalizers {
		if former != a.opts.Finalizer {
			config.FormerFinalizers = append(config.FormerFinalizers, a.holdFinalizer(former))
		}
	}
	for _, kind := range a.opts.RefKinds {
		gvk, err := apiutil.GVKForObject(kind.Object, a.mgr.GetScheme())
		if err != nil {
			return err
		}
		config.Kinds[gvk.GroupKind()] = hold.Kind{Version: gvk.Version, Hold: kind.Hold, Optional: kind.Optional}
	}
	a.holder = hold.New(config)
	a.refs.Observe, a.referrers.Dropped = a.holder.Changed, a.holder.Dropped
	return nil
}

// sharesFinalizer reports whether the controller of another class may use our finalizer.
// That one counts an object of ours only once it has the finalizer.
func (a *App[T]) sharesFinalizer() bool {
	return a.hooks.Manages != nil && a.opts.OnLeave == LeaveHandOver
}

// holdRefs holds each of the named references that it can. Unless that is all of them,
// it returns an outcome that says why.
func (a *App[T]) holdRefs(ctx context.Context, r *record[T], named []handler.Ref, c controls) (o Outcome, held bool) {
	if a.holder == nil || !slices.ContainsFunc(named, a.holder.Holds) {
		return o, true
	}
	obj := r.writer.Object()
	past := history(obj, a.empty)
	referrer := hold.Referrer{
		Key: r.key.NamespacedName, UID: obj.GetUID(), Generation: obj.GetGeneration(), Counted: c.finalizer || !a.sharesFinalizer(),
		Settled: a.writes.HasFinalizer(obj) && !past.NewGeneration && !past.Unfinished,
	}
	var waits []string
	var failures []error
	for _, ref := range named {
		if !a.holder.Holds(ref) {
			continue
		}
		switch err := a.holder.Hold(ctx, referrer, ref); {
		case errors.Is(err, hold.ErrMissing), errors.Is(err, hold.ErrTerminating):
			waits = append(waits, fmt.Sprintf("%s, which %v", nameOf(ref, obj.GetNamespace()), err))
		case err != nil:
			failures = append(failures, fmt.Errorf("hold %s: %w", nameOf(ref, obj.GetNamespace()), err))
		}
	}
	switch {
	case len(failures) > 0 && errors.Is(ctx.Err(), context.Canceled):
		return Outcome{State: interrupted}, false
	case len(failures) > 0:
		return a.redact.classify(Result{Reason: reasonFinalizerFailed}, errors.Join(failures...)), false
	case len(waits) > 0:
		return Outcome{State: Waiting, Reason: ReasonReferenceMissing, Message: "waiting for " + enumerate(waits)}, false
	}
	return o, true
}

// keepHolding is for an object that is not applied, but will need its clean-up. Nothing waits for it.
func (a *App[T]) keepHolding(ctx context.Context, r *record[T], named []handler.Ref, c controls) error {
	if !c.finalizer {
		return nil
	}
	o, _ := a.holdRefs(ctx, r, named, c)
	return o.Err
}

// dropRefs is for an object that has lost our finalizer where no event may tell of it.
func (a *App[T]) dropRefs(r *record[T], named []handler.Ref) {
	if a.holder == nil {
		return
	}
	for _, ref := range named {
		a.holder.Dropped(r.key.NamespacedName, ref)
	}
}

// releaseHeld runs beside the controller, and so only on the leader.
func (a *App[T]) releaseHeld(ctx context.Context) error {
	for _, kind := range a.opts.RefKinds {
		if kind.Hold {
			a.keepTrying(ctx, "Could not watch for referrers that go", a.referrers.Sync)
		}
		if kind.Hold && !kind.Optional { // the watch of an optional kind covers all of it
			go a.keepTrying(ctx, "Could not look for held objects", func(ctx context.Context) error { return a.findHeld(ctx, kind) })
		}
	}
	a.holder.Run(ctx)
	return nil
}

// findHeld starts a watch wherever RBAC lets us see more of a kind than the controller
// does. A crash can leave the finalizer there, and a copy or a restore can bring it.
func (a *App[T]) findHeld(ctx context.Context, kind RefKind) error {
	c, err := client.NewWithWatch(a.mgr.GetConfig(), client.Options{HTTPClient: a.mgr.GetHTTPClient(), Scheme: a.mgr.GetScheme(), Mapper: a.mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	gvk, err1 := c.GroupVersionKindFor(kind.Object)
	namespaced, err2 := c.IsObjectNamespaced(kind.Object)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	cached := cachescope.Of(a.cache, gvk, namespaced)
	_, everywhere := cached[metav1.NamespaceAll]
	var unseen []string
	for namespace, s := range cached {
		if kind.MetadataOnly || s.Label != nil && !s.Label.Empty() || s.Field != nil && !s.Field.Empty() {
			everywhere, unseen = false, append(unseen, namespace)
		}
	}
	if everywhere {
		return nil
	}

	probe := &metav1.PartialObjectMetadataList{}
	probe.SetGroupVersionKind(listKind(gvk))
	switch err := c.List(ctx, probe, client.Limit(1)); {
	case apierrors.IsForbidden(err):
		a.holder.Logger.Info("Held objects cannot be looked for everywhere", "cause", err.Error())
		unseen = slices.DeleteFunc(unseen, func(namespace string) bool { return namespace == metav1.NamespaceAll })
	case err != nil || kind.MetadataOnly:
		return err
	default:
		unseen = []string{metav1.NamespaceAll}
	}
	for _, namespace := range unseen {
		scan := &hold.Scan{Holder: a.holder, Client: c, Kind: gvk, Namespace: namespace}
		go wait.UntilWithContext(ctx, func(ctx context.Context) { a.keepTrying(ctx, "Could not watch for held objects", scan.Continue) }, time.Second)
	}
	return nil
}

// holdReferrers answers the holder's questions.
type holdReferrers[T client.Object] struct{ app *App[T] }

func (h holdReferrers[T]) Any(ref handler.Ref) bool { return len(h.app.referrers.Of(ref)) > 0 }

func (h holdReferrers[T]) Refers(ctx context.Context, r hold.Referrer, ref handler.Ref) (int64, bool) {
	obj := h.app.newObject()
	err := h.app.cache.Get(ctx, r.Key, obj, client.UnsafeDisableDeepCopy)
	return obj.GetGeneration(), err == nil && obj.GetUID() == r.UID && slices.Contains(h.app.countedRefs(obj), ref)
}

func (h holdReferrers[T]) Live(ctx context.Context, targets sets.Set[handler.Ref]) (sets.Set[handler.Ref], error) {
	referred := sets.New[handler.Ref]()
	return referred, h.app.eachLiveReferrer(ctx, targets, func(_ types.NamespacedName, ref handler.Ref) { referred.Insert(ref) })
}
