package children_test

import (
	"context"
	"flag"
	"io"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	domain   = "shop.example.com"
	cleanUp  = "example.com/clean-up" // the finalizer of an owner that calls Delete
	patience = time.Minute
)

var server *testenv.Server

func serverOptions() testenv.Options {
	return testenv.Options{
		CRDs: testenv.Paths("../internal/testfixture/crd.yaml"), Scheme: testfixture.Scheme(),
		Controllers: testenv.GarbageCollection | testenv.Rollouts,
	}
}

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	_ = flag.Set("test.parallel", "8") // the tests mostly wait
	testenv.Main(m, &server, serverOptions())
}

type list = []children.Child

func listOf(objects ...client.Object) (l list) {
	for _, obj := range objects {
		l = append(l, children.Child{Object: obj})
	}
	return l
}

// env is an owner in a namespace of its own, and an Applier that the test calls itself.
type env struct {
	*testfixture.Env
	t         *testing.T
	ownerKind client.Object
	owner     *Shop
	opts      children.Options
	kids      *children.Applier
	queue     workqueue.TypedRateLimitingInterface[reconcile.Request]
	stop      func()
	// manager holds the settings of the manager's client and cache.
	manager cluster.Options
	// events is locked while the Applier's watches are held back.
	events sync.RWMutex
}

// newEnv starts an Applier for the kinds. Its domain is unique, so that it
// watches no other test's children.
func newEnv(t *testing.T, kinds ...client.Object) *env {
	e := prepare(t, kinds...)
	e.start()
	return e
}

func prepare(t *testing.T, kinds ...client.Object) *env { return prepareOn(t, server, kinds...) }

func prepareOn(t *testing.T, server *testenv.Server, kinds ...client.Object) *env {
	e := &env{t: t, ownerKind: &Shop{}}
	e.Env = testfixture.NewEnv(t, server, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err == nil && r.URL.Query().Has("watch") {
			reply.Body = heldBody{reply.Body, &e.events}
		}
		return reply, err
	})
	e.owner = e.Create("shop")
	e.opts = children.Options{Domain: e.Namespace + "." + domain, FieldManager: "shop", Kinds: kinds, Registerer: prometheus.NewRegistry(), Recorder: &events.FakeRecorder{}}
	return e
}

type heldBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

// holdEvents leaves the cache behind until release is called.
func (e *env) holdEvents() (release func()) {
	e.events.Lock()
	release = sync.OnceFunc(e.events.Unlock)
	e.t.Cleanup(release)
	return release
}

func (e *env) cluster() cluster.Cluster {
	c, err := cluster.New(e.Config, func(o *cluster.Options) {
		o.Scheme, o.Client, o.Cache, o.NewCache = e.Other.Scheme(), e.manager.Client, e.manager.Cache, e.manager.NewCache
	})
	require.NoError(e.t, err)
	return c
}

// start replaces the Applier, as a restart does.
func (e *env) start() {
	e.t.Helper()
	if e.stop != nil {
		e.stop()
	}
	var err error
	e.kids, err = children.New(e.cluster(), e.ownerKind, e.opts)
	require.NoError(e.t, err)
	e.watch()
}

// watch stands in for the controller.
func (e *env) watch() {
	e.t.Helper()
	ctx, cancel := context.WithCancel(e.t.Context())
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	e.queue, e.stop = queue, func() { cancel(); queue.ShutDown() }
	e.t.Cleanup(e.stop)
	require.NoError(e.t, e.kids.Source().Start(ctx, queue))
	require.NoError(e.t, e.kids.Source().WaitForSync(ctx))
}

// try applies l, with the counter at zero.
func (e *env) try(l list) (children.State, error) {
	e.Counter.Reset()
	return e.kids.Apply(e.t.Context(), e.owner, l)
}

// apply must succeed and, if any actions are given, come to those.
func (e *env) apply(l list, want ...children.Action) children.State {
	e.t.Helper()
	state, err := e.try(l)
	require.NoError(e.t, err)
	if want != nil {
		require.Equal(e.t, want, actions(state))
	}
	return state
}

func actions(state children.State) (all []children.Action) {
	for _, r := range state {
		all = append(all, r.Action)
	}
	return all
}

// requests are those since the last apply began, other than watches and discovery.
func (e *env) requests() testenv.Requests {
	return slices.DeleteFunc(e.Counter.Requests(), func(r testenv.Request) bool { return r.Resource == "" || r.Verb == "watch" })
}

func (e *env) requireRequests(n int) {
	e.t.Helper()
	require.Len(e.t, e.requests(), n)
}

// requireRest shows that l costs nothing, also after a restart.
func (e *env) requireRest(l list) {
	e.t.Helper()
	e.apply(l)
	e.requireRequests(0)
	e.start()
	e.apply(l)
	e.requireRequests(0)
}

// catchUp lets the controllers finish, and restarts so that the cache has seen it all.
func (e *env) catchUp() {
	e.t.Helper()
	require.NoError(e.t, server.Settle(e.t.Context()))
	e.start()
}

// until applies l whenever the owner is requeued, until done.
func (e *env) until(l list, done func(children.State) bool) children.State {
	e.t.Helper()
	for {
		if state := e.apply(l); done(state) {
			return state
		}
		e.awaitRequeue()
	}
}

// untilAction is until, for the action on the first child.
func (e *env) untilAction(l list, want children.Action) {
	e.t.Helper()
	e.until(l, func(s children.State) bool { return s[0].Action == want })
}

func (e *env) awaitRequeue() reconcile.Request {
	e.t.Helper()
	require.Eventually(e.t, func() bool { return e.queue.Len() > 0 }, patience, time.Millisecond, "no owner was requeued")
	req, _ := e.queue.Get()
	e.queue.Done(req)
	return req
}

// here returns a copy of obj in the test's namespace, unless it has another.
func here[T client.Object](e *env, obj T) T {
	obj = obj.DeepCopyObject().(T)
	if namespaced, _ := e.Other.IsObjectNamespaced(obj); namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(e.Namespace)
	}
	return obj
}

// stored reads the object with the kind and name of like.
func stored[T client.Object](e *env, like T) T {
	e.t.Helper()
	obj := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	obj.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	require.NoError(e.t, e.Other.Get(e.t.Context(), client.ObjectKeyFromObject(here(e, like)), obj))
	return obj
}

// create is another writer's.
func create[T client.Object](e *env, obj T) T {
	e.t.Helper()
	obj = here(e, obj)
	require.NoError(e.t, e.Other.Create(e.t.Context(), obj))
	return obj
}

func (e *env) exists(obj client.Object) bool {
	e.t.Helper()
	obj = here(e, obj)
	err := e.Other.Get(e.t.Context(), client.ObjectKeyFromObject(obj), obj)
	require.NoError(e.t, client.IgnoreNotFound(err))
	return err == nil && obj.GetDeletionTimestamp() == nil
}

func (e *env) remove(obj client.Object) {
	e.t.Helper()
	require.NoError(e.t, e.Other.Delete(e.t.Context(), here(e, obj)))
}

// edit is another writer's JSON patch or merge patch.
func (e *env) edit(obj client.Object, patch string) {
	e.t.Helper()
	patchType := types.MergePatchType
	if patch[0] == '[' {
		patchType = types.JSONPatchType
	}
	require.NoError(e.t, e.Other.Patch(e.t.Context(), here(e, obj), client.RawPatch(patchType, []byte(patch))))
}

// dependent stands for a Pod of a workload.
func (e *env) dependent(workload client.Object, apiVersion, kind string) client.Object {
	pod := configMap("pod")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: workload.GetName(), UID: stored(e, workload).GetUID()}}
	create(e, pod)
	require.NoError(e.t, server.Settle(e.t.Context()))
	return pod
}

func (e *env) ownerReference() []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(e.owner, testfixture.GroupVersion().WithKind("Widget"))}
}

// addFinalizer lets the owner have children that need a call of Delete.
func (e *env) addFinalizer() {
	e.Patch("shop", `{"metadata":{"finalizers":["`+cleanUp+`"]}}`)
	e.owner = e.Get("shop")
}

// duplicate creates a copy of the stored obj with all its metadata, as a replicator does.
func duplicate[T client.Object](e *env, obj T, change func(T)) T {
	e.t.Helper()
	obj = stored(e, obj)
	obj.SetUID("")
	obj.SetResourceVersion("")
	change(obj)
	return create(e, obj)
}

// restore creates a copy of the stored obj in namespace, as from a backup.
func restore[T client.Object](e *env, obj T, namespace string) T {
	e.t.Helper()
	return duplicate(e, obj, func(obj T) {
		obj.SetNamespace(namespace)
		obj.SetOwnerReferences(nil)
	})
}

// requireUntouched shows that nobody has written or deleted the objects since they were read.
func (e *env) requireUntouched(objects ...client.Object) {
	e.t.Helper()
	for _, obj := range objects {
		require.Equal(e.t, obj.GetResourceVersion(), stored(e, obj).GetResourceVersion(), client.ObjectKeyFromObject(obj))
	}
}

func (e *env) awaitRollout(d *appsv1.Deployment) {
	testenv.WaitFor(e.t, e.Other, here(e, d), func(d *appsv1.Deployment) bool {
		return d.Status.ObservedGeneration == d.Generation && d.Status.ReadyReplicas > 0
	})
}
