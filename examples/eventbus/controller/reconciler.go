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
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/status"
)

// +kubebuilder:rbac:groups=eventbus.example.com,resources=eventbuses,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=eventbus.example.com,resources=eventbuses/status,verbs=patch
// +kubebuilder:rbac:groups=eventbus.example.com,resources=subscribers,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims;pods,verbs=list;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// managedByLabel puts a child in the cache. It does not make it ours.
const managedByLabel = "app.kubernetes.io/managed-by"

type reconciler struct {
	cache, live client.Reader
	children    *children.Applier
}

func setUp(mgr ctrl.Manager) error {
	applier, err := children.New(mgr, &v1alpha1.EventBus{}, children.Options{
		Domain:       v1alpha1.Group,
		Kinds:        []client.Object{&corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{}},
		MatchLabels:  map[string]string{managedByLabel: name},
		FieldManager: name,
	})
	if err != nil {
		return err
	}
	r := reconciler{cache: mgr.GetClient(), live: mgr.GetAPIReader(), children: applier}
	buses, err := app.New(mgr, app.Hooks[*v1alpha1.EventBus]{
		Validate:   validate,
		Apply:      r.apply,
		InUse:      r.inUse,
		Cleanup:    r.cleanup,
		Report:     report,
		Paused:     func(bus *v1alpha1.EventBus) bool { return bus.Spec.Paused },
		SyncPeriod: func(bus *v1alpha1.EventBus) time.Duration { return bus.Spec.SyncPeriod.Duration },
		Timeout:    func(*v1alpha1.EventBus) time.Duration { return time.Minute },
	}, app.Options{Finalizer: v1alpha1.Finalizer, FieldManager: name})
	if err != nil {
		return err
	}
	return buses.Builder().WatchesRawSource(applier.Source()).Watches(&v1alpha1.Subscriber{}, ctrlhandler.EnqueueRequestsFromMapFunc(busOf)).Complete(buses)
}

func busOf(_ context.Context, obj client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.(*v1alpha1.Subscriber).Spec.EventBus}}}
}

// validate checks what the schema does not. Its errors never repeat the URL,
// which may hold a password.
func validate(bus *v1alpha1.EventBus) error {
	switch {
	case bus.Spec.Native != nil && (len(bus.Name) > maxBusName || strings.Contains(bus.Name, ".")):
		return fmt.Errorf("the name of a native bus must have at most %d characters and no dot", maxBusName)
	case bus.Spec.Native != nil:
		return nil
	case strings.Contains(bus.Spec.External.URL, "@"): // it may list several servers, and url.Parse sees only the user of the first
		return errors.New("spec.external.url must hold no credentials; give them to clients in a Secret")
	}
	if u, err := url.Parse(bus.Spec.External.URL); err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
		return errors.New("spec.external.url must be a nats, tls, ws or wss URL with a host")
	}
	return nil
}

func (r reconciler) apply(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	if bus.Spec.Native == nil {
		bus.Status.URL, bus.Status.AuthSecret = bus.Spec.External.URL, ""
		status.Set(bus, v1alpha1.Configured, metav1.ConditionTrue, "External", "")
		// The bus may have been native. An empty list deletes its children.
		state, err := r.children.Apply(ctx, bus, nil)
		return setCondition(bus, v1alpha1.Deployed, "External", state, err)
	}
	users, err := subscribers(ctx, r.cache, bus)
	if err != nil {
		return app.Result{}, err
	}
	// A foreground deletion must not take the servers or their token from Subscribers. The Service
	// keeps its owner reference, whose loss shows that a deletion orphans the children.
	secret, used := tokenSecret(bus), len(users) > 0
	state, err := r.children.Apply(ctx, bus, []children.Child{
		// Clients hold the token, so it is never replaced. It is of no use once the servers have gone.
		{Object: secret, Once: true, Prune: children.PruneAlways, Detached: used},
		{Object: service(bus), Recreate: true},
		// A running Pod cannot gain a volume.
		{Object: servers(bus), Stage: 1, RestartOn: map[string]client.Object{secretAnnotation: secret}, Recreate: true, KeepPods: bus.Spec.Native.Storage == nil, Detached: used},
	})
	if err != nil && (state == nil || !state[:2].Ready()) { // the Secret or the Service
		return setCondition(bus, v1alpha1.Configured, "Native", state, err)
	}
	bus.Status.URL, bus.Status.AuthSecret = fmt.Sprintf("nats://%s.%s.svc:4222", childName(bus), bus.Namespace), secret.Name
	status.Set(bus, v1alpha1.Configured, metav1.ConditionTrue, "Native", "")
	return setCondition(bus, v1alpha1.Deployed, "RolledOut", state, err)
}

// setCondition says how applying the children went. The status is saved in spite of an
// error. A change of readiness requeues the bus, so nothing polls.
func setCondition(bus *v1alpha1.EventBus, condition, success string, state children.State, err error) (app.Result, error) {
	result, hookErr := app.ResultOf(state, err)
	switch {
	case errors.Is(err, children.ErrNameTaken):
		result.Reason, result.Message = "NameTaken", err.Error()
	case err != nil:
		result.Reason, result.Message = "RequestFailed", err.Error()
	case result.Waiting:
		result.Reason = "RollingOut"
	default:
		status.Set(bus, condition, metav1.ConditionTrue, success, "")
		return result, nil
	}
	status.Set(bus, condition, metav1.ConditionFalse, result.Reason, result.Message)
	return result, hookErr
}

// inUse asks the server last: a Subscriber that the cache has yet to see would lose its bus.
func (r reconciler) inUse(ctx context.Context, bus *v1alpha1.EventBus) ([]handler.Ref, error) {
	if users, err := subscribers(ctx, r.cache, bus); err != nil || len(users) > 0 {
		return users, err
	}
	return subscribers(ctx, r.live, bus)
}

func subscribers(ctx context.Context, from client.Reader, bus *v1alpha1.EventBus) (users []handler.Ref, err error) {
	var all v1alpha1.SubscriberList
	err = from.List(ctx, &all, client.InNamespace(bus.Namespace))
	for _, s := range all.Items {
		if s.Spec.EventBus == bus.Name {
			users = append(users, handler.Ref{Kind: v1alpha1.SubscriberKind(), Namespace: s.Namespace, Name: s.Name})
		}
	}
	return users, err
}

func (r reconciler) cleanup(ctx context.Context, bus *v1alpha1.EventBus) (app.Result, error) {
	return app.Result{}, r.children.Delete(ctx, bus)
}

func report(bus *v1alpha1.EventBus, outcome app.Outcome) {
	if outcome.Reason == app.ReasonInvalidSpec { // apply has not run
		status.Set(bus, v1alpha1.Configured, metav1.ConditionFalse, outcome.Reason, outcome.Message)
		if bus.Spec.External != nil && bus.Status.URL == bus.Spec.External.URL { // never offer a URL that is refused
			bus.Status.URL = ""
		}
	}
	app.ReportConditions(bus, outcome, status.Dependent{Type: v1alpha1.Configured}, status.Dependent{Type: v1alpha1.Deployed})
}
