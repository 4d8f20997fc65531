package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	deadline, tick = 60 * time.Second, 20 * time.Millisecond

	team        = "team" // the namespace of all buses
	externalURL = "tls://nats.example.com:4222"
	toExternal  = `{"spec":{"native":null,"external":{"url":"` + externalURL + `"}}}`
	toNative    = `{"spec":{"native":{},"external":null}}`
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	m.Run()
}

// An action changes the cluster or checks it, once. Tests and the sweep share them.
type action = func(context.Context) error

func all(actions ...action) action {
	return func(ctx context.Context) error {
		for _, a := range actions {
			if err := a(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// admin makes actions that go straight to the server.
type admin struct{ client.Client }

// cluster is an API server for one test, with the CRDs and the namespace.
type cluster struct {
	admin
	t      *testing.T
	server *testenv.Server
}

func newScheme(t *testing.T) *runtime.Scheme {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

func newClusterWithoutCRDs(t *testing.T) *cluster {
	server := testenv.New(t)
	direct, err := client.New(server.Config(), client.Options{Scheme: newScheme(t)})
	require.NoError(t, err)
	c := &cluster{admin{direct}, t, server}
	c.do(c.create(teamNamespace()))
	return c
}

func newCluster(t *testing.T) *cluster {
	c := newClusterWithoutCRDs(t)
	require.NoError(t, installCRDs(t.Context(), c.server.Config()))
	return c
}

func (c *cluster) run(cfg *rest.Config, opts Options) (stop func()) {
	return testenv.Run(c.t, func(ctx context.Context) error { return Run(ctx, cfg, opts) })
}

func (c *cluster) do(actions ...action) {
	c.t.Helper()
	require.NoError(c.t, all(actions...)(c.t.Context()))
}

// await repeats actions until all succeed in one go.
func (c *cluster) await(actions ...action) {
	c.t.Helper()
	for end := time.Now().Add(deadline); ; time.Sleep(tick) {
		err := all(actions...)(c.t.Context())
		if err == nil || time.Now().After(end) {
			require.NoError(c.t, err)
			return
		}
	}
}

func teamNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: team, Name: name} }

func native(bus string) *v1alpha1.EventBus {
	return &v1alpha1.EventBus{ObjectMeta: named(bus), Spec: v1alpha1.EventBusSpec{Native: &v1alpha1.Native{}}}
}

func external(bus, url string) *v1alpha1.EventBus {
	return &v1alpha1.EventBus{ObjectMeta: named(bus), Spec: v1alpha1.EventBusSpec{External: &v1alpha1.External{URL: url}}}
}

func subscriber(name, bus string) *v1alpha1.Subscriber {
	return &v1alpha1.Subscriber{ObjectMeta: named(name), Spec: v1alpha1.SubscriberSpec{EventBus: bus}}
}

func secretOf(bus string) *corev1.Secret { return &corev1.Secret{ObjectMeta: named("eventbus-" + bus)} }

func serviceOf(bus string) *corev1.Service {
	return &corev1.Service{ObjectMeta: named("eventbus-" + bus)}
}

func serversOf(bus string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: named("eventbus-" + bus)}
}

func (a admin) create(obj client.Object) action {
	return func(ctx context.Context) error { return a.Create(ctx, obj) }
}

func (a admin) get(obj client.Object) action {
	return func(ctx context.Context) error { return a.Get(ctx, client.ObjectKeyFromObject(obj), obj) }
}

func (a admin) patch(obj client.Object, patch string) action {
	return func(ctx context.Context) error {
		return a.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch)))
	}
}

func (a admin) delete(obj client.Object) action {
	return func(ctx context.Context) error { return a.Delete(ctx, obj) }
}

// rollOut stands in for the StatefulSet controller and the kubelet.
func (a admin) rollOut(bus string) action {
	set := serversOf(bus)
	return all(a.get(set), func(ctx context.Context) error {
		n := *set.Spec.Replicas
		if set.Status.ObservedGeneration == set.Generation {
			return nil
		}
		set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, Replicas: n, ReadyReplicas: n, UpdatedReplicas: n}
		return a.Status().Update(ctx, set)
	})
}

// has checks that a condition is current, and reads like "False/InUse".
func (a admin) has(name, conditionType, want string) action {
	bus := native(name)
	return all(a.get(bus), func(context.Context) error {
		c := meta.FindStatusCondition(bus.Status.Conditions, conditionType)
		if c == nil || c.ObservedGeneration != bus.Generation || string(c.Status)+"/"+c.Reason != want {
			return fmt.Errorf("%s at generation %d: want %s=%s, have %+v", name, bus.Generation, conditionType, want, bus.Status)
		}
		return nil
	})
}

func (a admin) isReady(bus string) action { return a.has(bus, status.Ready, "True/Succeeded") }

func (a admin) becomesReady(bus string) action { return all(a.rollOut(bus), a.isReady(bus)) }

func (a admin) isGone(obj client.Object) action {
	return func(ctx context.Context) error {
		if err := a.get(obj)(ctx); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%s %s is still there", kindOf(obj), obj.GetName())
	}
}

// childrenBelongTo checks that each of buses has its three children, and that there are no others.
func (a admin) childrenBelongTo(buses ...string) action {
	return func(ctx context.Context) error {
		for _, list := range []client.ObjectList{&corev1.SecretList{}, &corev1.ServiceList{}, &appsv1.StatefulSetList{}} {
			if err := a.List(ctx, list, client.InNamespace(team)); err != nil {
				return err
			}
			if n := meta.LenList(list); n != len(buses) {
				return fmt.Errorf("%s has %d items for the buses %v", kindOf(list), n, buses)
			}
		}
		for _, name := range buses {
			bus := native(name)
			for _, child := range []client.Object{secretOf(name), serviceOf(name), serversOf(name)} {
				if err := all(a.get(bus), a.get(child))(ctx); err != nil {
					return err
				}
				if !metav1.IsControlledBy(child, bus) {
					return fmt.Errorf("the %s of %s has the owners %v", kindOf(child), name, child.GetOwnerReferences())
				}
			}
		}
		return nil
	}
}

func holds(what string, condition func() bool) action {
	return func(context.Context) error {
		if !condition() {
			return errors.New("it does not hold that " + what)
		}
		return nil
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// intercept shows each request to before, and answers it with the HTTP status
// that before returns, unless that is 0.
func intercept(cfg *rest.Config, before func(*http.Request) int) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if code := before(req); code != 0 {
				return &http.Response{StatusCode: code, Request: req, Body: http.NoBody}, nil
			}
			return next.RoundTrip(req)
		})
	})
	return cfg
}
