package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	deadline, tick = 60 * time.Second, 20 * time.Millisecond

	externalURL = "tls://nats.example.com:4222"
	toExternal  = `{"spec":{"native":null,"external":{"url":"` + externalURL + `"}}}`
	toNative    = `{"spec":{"native":{},"external":null}}`
)

// shared has no garbage collector, so what goes away there was deleted by the operator.
var shared *testenv.Server

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m, &shared, testenv.Options{CRDs: testenv.FS(config.CRDs), Scheme: newScheme(), Controllers: testenv.Rollouts})
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

// An action changes the cluster or checks it, once.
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

// cluster is one test's part of a server: a namespace, and the shard of the buses
// whose label "test" names it. Its actions go straight to the server.
type cluster struct {
	client.Client
	t         *testing.T
	server    *testenv.Server
	namespace string
}

func newCluster(t *testing.T, server *testenv.Server) *cluster {
	namespace := server.Namespace(t)
	return &cluster{client.NewNamespacedClient(server.Client(), namespace), t, server, namespace}
}

// shard narrows the selector of flags to this test's buses.
func (c *cluster) shard(flags app.Flags) app.Flags {
	flags.WatchLabelSelector = strings.TrimPrefix(flags.WatchLabelSelector+",test="+c.namespace, ",")
	return flags
}

func (c *cluster) run(cfg *rest.Config, flags app.Flags) (stop func()) {
	return testenv.Run(c.t, func(ctx context.Context) error { return Run(ctx, cfg, c.shard(flags)) })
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

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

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

func (c *cluster) create(obj client.Object) action {
	obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"test": c.namespace}))
	return func(ctx context.Context) error { return c.Create(ctx, obj) }
}

func (c *cluster) get(obj client.Object) action {
	return func(ctx context.Context) error { return c.Get(ctx, client.ObjectKeyFromObject(obj), obj) }
}

func (c *cluster) patch(obj client.Object, patch string) action {
	return func(ctx context.Context) error {
		return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch)))
	}
}

func (c *cluster) jsonPatch(obj client.Object, patch string) action {
	return func(ctx context.Context) error {
		return c.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, []byte(patch)))
	}
}

func (c *cluster) delete(obj client.Object) action {
	return func(ctx context.Context) error { return c.Delete(ctx, obj) }
}

// rollOut says how the servers of a bus fare from now on. By default they get ready.
func (c *cluster) rollOut(bus string, end testenv.Rollout) action {
	set := serversOf(bus)
	set.Namespace = c.namespace
	return func(ctx context.Context) error { return c.server.SetRollout(ctx, set, end) }
}

// has checks that a condition is current, and reads like "False/InUse".
func (c *cluster) has(name, conditionType, want string) action {
	bus := native(name)
	return all(c.get(bus), func(context.Context) error {
		cond := meta.FindStatusCondition(bus.Status.Conditions, conditionType)
		if cond == nil || cond.ObservedGeneration != bus.Generation || string(cond.Status)+"/"+cond.Reason != want {
			return fmt.Errorf("%s at generation %d: want %s=%s, have %+v", name, bus.Generation, conditionType, want, bus.Status)
		}
		return nil
	})
}

func (c *cluster) isReady(bus string) action { return c.has(bus, status.Ready, "True/Succeeded") }

func (c *cluster) isGone(obj client.Object) action {
	return func(ctx context.Context) error {
		if err := c.get(obj)(ctx); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%T %s is still there", obj, obj.GetName())
	}
}

// childrenBelongTo checks that each of buses has its three children, and that there are no others.
func (c *cluster) childrenBelongTo(buses ...string) action {
	return func(ctx context.Context) error {
		for _, list := range []client.ObjectList{&corev1.SecretList{}, &corev1.ServiceList{}, &appsv1.StatefulSetList{}} {
			if err := c.List(ctx, list); err != nil {
				return err
			}
			if n := meta.LenList(list); n != len(buses) {
				return fmt.Errorf("%T has %d items for the buses %v", list, n, buses)
			}
		}
		for _, name := range buses {
			bus := native(name)
			for _, child := range []client.Object{secretOf(name), serviceOf(name), serversOf(name)} {
				if err := all(c.get(bus), c.get(child))(ctx); err != nil {
					return err
				}
				if !metav1.IsControlledBy(child, bus) {
					return fmt.Errorf("the %T of %s has the owners %v", child, name, child.GetOwnerReferences())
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
