package controller

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
)

// +kubebuilder:rbac:groups=eventbus.example.com,resources=eventbuses,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=eventbus.example.com,resources=eventbuses/status,verbs=patch
// +kubebuilder:rbac:groups=eventbus.example.com,resources=subscribers,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

type reconciler struct {
	client client.Client // reads from the cache
	live   client.Reader
}

func setUp(mgr manager.Manager) error {
	r := &reconciler{client: client.WithFieldOwner(mgr.GetClient(), name), live: mgr.GetAPIReader()}
	buses, err := app.New(mgr, app.Hooks[*v1alpha1.EventBus]{
		Validate:   validate,
		Apply:      r.apply,
		Cleanup:    r.cleanup,
		Report:     report,
		Paused:     func(bus *v1alpha1.EventBus) bool { return bus.Spec.Paused },
		SyncPeriod: func(bus *v1alpha1.EventBus) time.Duration { return bus.Spec.SyncPeriod.Duration },
		Timeout:    func(*v1alpha1.EventBus) time.Duration { return time.Minute },
	}, app.Options{Finalizer: v1alpha1.Finalizer, FieldManager: name, Recorder: mgr.GetEventRecorder(name)})
	if err != nil {
		return err
	}
	return buses.Builder().
		Owns(&corev1.Secret{}).
		Owns(&corev1.Service{}).
		Owns(&appsv1.StatefulSet{}).
		Watches(&v1alpha1.Subscriber{}, handler.EnqueueRequestsFromMapFunc(busOf)).
		// Skipping the check for a unique name lets Run be called again.
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, SkipNameValidation: new(true)}).
		Complete(buses)
}

func busOf(_ context.Context, obj client.Object) []reconcile.Request {
	subscriber := obj.(*v1alpha1.Subscriber)
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: subscriber.Namespace, Name: subscriber.Spec.EventBus}}}
}

// validate checks what the schema does not. Its errors never repeat the URL,
// which may hold a password.
func validate(bus *v1alpha1.EventBus) error {
	if bus.Spec.Native != nil {
		if len(bus.Name) > maxBusName || strings.Contains(bus.Name, ".") {
			return fmt.Errorf("the name of a native bus must have at most %d characters and no dot", maxBusName)
		}
		return nil
	}
	u, err := url.Parse(bus.Spec.External.URL)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
		return errors.New("spec.external.url must be a nats, tls, ws or wss URL with a host")
	}
	if u.User != nil {
		return errors.New("spec.external.url must hold no credentials; give them to clients in a Secret")
	}
	return nil
}

func (r *reconciler) apply(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	if bus.Spec.Native != nil {
		return r.applyNative(ctx, bus)
	}
	return r.applyExternal(ctx, bus)
}

func (r *reconciler) applyNative(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	secret, err := ensure(ctx, r, bus, &corev1.Secret{}, shapeSecret)
	if err == nil {
		_, err = ensure(ctx, r, bus, &corev1.Service{}, func(s *corev1.Service) { shapeService(s, bus) })
	}
	if err != nil {
		return fail(bus, v1alpha1.Configured, err)
	}
	bus.Status.URL, bus.Status.AuthSecret = nativeURL(bus), secret.Name
	status.Set(bus, v1alpha1.Configured, metav1.ConditionTrue, "Native", "")

	servers, err := ensure(ctx, r, bus, &appsv1.StatefulSet{}, func(s *appsv1.StatefulSet) { shapeStatefulSet(s, bus, secret) })
	if err != nil {
		return fail(bus, v1alpha1.Deployed, err)
	}
	done, progress := rolledOut(servers)
	if !done {
		// The StatefulSet's own events bring the next pass, so nothing polls.
		status.Set(bus, v1alpha1.Deployed, metav1.ConditionFalse, "RollingOut", progress)
		return app.Result{Waiting: true, Reason: "RollingOut", Message: progress}, nil
	}
	status.Set(bus, v1alpha1.Deployed, metav1.ConditionTrue, "RolledOut", progress)
	return app.Result{}, nil
}

func (r *reconciler) applyExternal(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	bus.Status.URL, bus.Status.AuthSecret = bus.Spec.External.URL, ""
	status.Set(bus, v1alpha1.Configured, metav1.ConditionTrue, "External", "")

	// The bus may have been native. Ask the server once for each generation.
	reader := r.live
	if status.IsTrue(bus, v1alpha1.Deployed) {
		reader = r.client
	}
	if err := r.removeChildren(ctx, reader, bus); err != nil {
		return fail(bus, v1alpha1.Deployed, err)
	}
	status.Set(bus, v1alpha1.Deployed, metav1.ConditionTrue, "External", "")
	return app.Result{}, nil
}

// fail blames a condition for err. The status is saved in spite of the error.
func fail(bus *v1alpha1.EventBus, condition string, err error) (app.Result, error) {
	reason := "RequestFailed"
	if errors.Is(err, errNameTaken) {
		reason = "NameTaken"
	}
	status.Set(bus, condition, metav1.ConditionFalse, reason, err.Error())
	return app.Result{Reason: reason}, err
}

// cleanup never asks the cache: what that has yet to see would be lost for good.
func (r *reconciler) cleanup(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	var subscribers v1alpha1.SubscriberList
	if err := r.live.List(ctx, &subscribers, client.InNamespace(bus.Namespace)); err != nil {
		return app.Result{}, fmt.Errorf("list Subscribers: %w", err)
	}
	var users []string
	for _, subscriber := range subscribers.Items {
		if subscriber.Spec.EventBus == bus.Name {
			users = append(users, subscriber.Name)
		}
	}
	if len(users) > 0 {
		return app.Result{Waiting: true, Reason: "InUse", Message: "deletion waits for Subscribers: " + strings.Join(users, ", ")}, nil
	}
	if slices.Contains(bus.Finalizers, metav1.FinalizerOrphanDependents) { // kubectl delete --cascade=orphan
		return app.Result{}, nil
	}
	return app.Result{}, r.removeChildren(ctx, r.live, bus)
}

func report(bus *v1alpha1.EventBus, outcome app.Outcome) {
	if outcome.Reason == app.ReasonInvalidSpec { // apply has not run
		status.Set(bus, v1alpha1.Configured, metav1.ConditionFalse, outcome.Reason, outcome.Message)
	}
	app.ReportConditions(bus, outcome, status.Dependent{Type: v1alpha1.Configured}, status.Dependent{Type: v1alpha1.Deployed})
}
