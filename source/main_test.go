package source_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = 60 * time.Second, 10 * time.Millisecond

var srv *testenv.Server

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m, &srv, testenv.Options{Controllers: testenv.NoControllers})
}

func secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func managerOptions() manager.Options {
	return manager.Options{
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}
}

func newManager(t *testing.T, cfg *rest.Config) manager.Manager {
	mgr, err := manager.New(cfg, managerOptions())
	require.NoError(t, err)
	return mgr
}

func newSource[T client.Object](t *testing.T, informer source.Informer, h *recorder[T]) ctrlsource.SyncingSource {
	src, err := source.New("under-test", informer, h, source.Options[T]{})
	require.NoError(t, err)
	return src
}

// addController returns the list of the names that it reconciles.
func addController(t *testing.T, mgr manager.Manager, sources ...ctrlsource.Source) *lines {
	reconciled := &lines{}
	b := builder.ControllerManagedBy(mgr).Named("test")
	for _, src := range sources {
		b = b.WatchesRawSource(src)
	}
	require.NoError(t, b.Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
		reconciled.add(req.Name)
		return reconcile.Result{}, nil
	})))
	return reconciled
}

// lines is a list that several goroutines add to.
type lines struct {
	mu   sync.Mutex
	list []string
}

func (l *lines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = append(l.list, line)
}

func (l *lines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.list)
}

func (l *lines) await(t *testing.T, line string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Contains(c, l.all(), line) }, deadline, tick)
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// recorder is a handler that notes each event, and queues its object if it has a queue.
type recorder[T client.Object] struct{ lines }

func (r *recorder[T]) note(what string, obj T, q queue) {
	r.add(what + " " + obj.GetName())
	if q != nil {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
	}
}

func (r *recorder[T]) Create(_ context.Context, e event.TypedCreateEvent[T], q queue) {
	r.note(map[bool]string{false: "create", true: "initial"}[e.IsInInitialList], e.Object, q)
}

func (r *recorder[T]) Update(_ context.Context, e event.TypedUpdateEvent[T], q queue) {
	r.note("update", e.ObjectNew, q)
}

func (r *recorder[T]) Delete(_ context.Context, e event.TypedDeleteEvent[T], q queue) {
	r.note(map[bool]string{false: "delete", true: "tombstone"}[e.DeleteStateUnknown], e.Object, q)
}

func (r *recorder[T]) Generic(_ context.Context, e event.TypedGenericEvent[T], q queue) {
	r.note("generic", e.Object, q)
}
