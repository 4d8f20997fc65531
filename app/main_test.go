package app_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type (
	Widget = testfixture.Widget
	hooks  = app.Hooks[*Widget]
)

const (
	ours, theirs = "example.com/ours", "example.com/theirs"
	patience     = time.Minute
	tick         = 5 * time.Millisecond
)

var srv *testenv.Server

func TestMain(m *testing.M) {
	if namespace := os.Getenv(childNamespace); namespace != "" {
		os.Exit(childOperator(namespace))
	}
	// These tests mostly wait, so the default of one for each core leaves it idle.
	_ = flag.Set("test.parallel", "8")
	debug.SetGCPercent(300) // the server in this process makes much garbage
	testfixture.Main(m, &srv)
}

func succeed(context.Context, *Widget) (app.Result, error) { return app.Result{}, nil }

// fixture is an operator for the Widgets of one namespace.
type fixture struct {
	*testfixture.Env
	mgr      manager.Manager
	app      *app.App[*Widget]
	registry *prometheus.Registry
	stop     func()
	tune     func(*manager.Options)

	applies, cleanups atomic.Int32
	logs              list[string]
	refused           atomic.Pointer[string]
	denial            atomic.Pointer[testfixture.Transport]
	loseReplies       atomic.Bool
	// watches is write-locked to hold back every watch event.
	watches sync.RWMutex
}

// list is a slice that several goroutines append to.
type list[E comparable] struct {
	mu    sync.Mutex
	items []E
}

func (l *list[E]) add(e E) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, e)
}

func (l *list[E]) all() []E {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]E(nil), l.items...)
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{registry: prometheus.NewRegistry()}
	f.Env = testfixture.NewEnv(t, srv, f.roundTrip)
	return f
}

func (f *fixture) newManager() manager.Manager {
	opts := manager.Options{
		Scheme:     testfixture.Scheme(),
		Logger:     funcr.New(func(_, args string) { f.logs.add(args) }, funcr.Options{}),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{f.Namespace: {}}},
		Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 1},
	}
	if f.tune != nil {
		f.tune(&opts)
	}
	mgr, err := manager.New(f.Config, opts)
	require.NoError(f.T, err)
	return mgr
}

// build makes the App, counting the runs of its hooks on all but barriers.
func (f *fixture) build(h hooks, opts app.Options) {
	count := func(n *atomic.Int32, hook func(context.Context, *Widget) (app.Result, error)) func(context.Context, *Widget) (app.Result, error) {
		return func(ctx context.Context, w *Widget) (app.Result, error) {
			if w.GenerateName != "" {
				return app.Result{}, nil
			}
			n.Add(1)
			return hook(ctx, w)
		}
	}
	h.Apply = count(&f.applies, h.Apply)
	if h.Cleanup != nil {
		h.Cleanup = count(&f.cleanups, h.Cleanup)
		if opts.Finalizer == "" {
			opts.Finalizer = ours
		}
	}
	opts.Registerer = f.registry
	if opts.Recorder == nil {
		opts.Recorder = &events.FakeRecorder{} // which spares the server
	}
	var err error
	f.mgr = f.newManager()
	f.app, err = app.New(f.mgr, h, opts)
	require.NoError(f.T, err)
}

// start runs the operator.
func (f *fixture) start(h hooks, opts app.Options) {
	f.build(h, opts)
	require.NoError(f.T, f.app.Builder().Complete(f.app))
	f.stop = testenv.Run(f.T, f.mgr.Start)
}

// startByHand runs only the cache; the test makes each reconcile.
func (f *fixture) startByHand(h hooks, opts app.Options) {
	f.build(h, opts)
	require.NoError(f.T, f.mgr.Add(app.SaveAtShutdown(f.app)))
	f.stop = testenv.Run(f.T, f.mgr.Start)
	require.True(f.T, f.mgr.GetCache().WaitForCacheSync(f.T.Context()))
}

// pass reconciles "w" once the cache is current, and returns the delay asked for.
func (f *fixture) pass() time.Duration {
	f.T.Helper()
	key := client.ObjectKey{Namespace: f.Namespace, Name: "w"}
	f.eventually(func(t *assert.CollectT) {
		var live, cached Widget
		require.NoError(t, client.IgnoreNotFound(f.Other.Get(f.T.Context(), key, &live)))
		require.NoError(t, client.IgnoreNotFound(f.mgr.GetCache().Get(f.T.Context(), key, &cached)))
		require.Equal(t, live.ResourceVersion, cached.ResourceVersion)
	})
	req := reconcile.Request{NamespacedName: key}
	result, err := f.app.Reconcile(logr.NewContext(f.T.Context(), f.mgr.GetLogger()), req)
	if err == nil {
		return result.RequeueAfter
	}
	f.mgr.GetLogger().Error(err, "Reconciler error") // as the controller does
	if errors.Is(err, reconcile.TerminalError(nil)) {
		return 0
	}
	return app.RetryDelay(f.app, req)
}

func (f *fixture) eventually(check func(*assert.CollectT)) {
	f.T.Helper()
	require.EventuallyWithT(f.T, check, patience, tick)
}

// await returns "w" once it satisfies ok.
func (f *fixture) await(ok func(*Widget) bool) *Widget {
	f.T.Helper()
	w := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "w"}}
	testenv.WaitFor(f.T, f.Other, w, ok)
	return w
}

func (f *fixture) awaitGone() {
	f.T.Helper()
	testenv.WaitGone(f.T, f.Other, f.Unstructured("Widget", "w"))
}

// settle returns once the one worker has dealt with every event so far: it
// sends a new object through behind them. That costs the operator writes.
func (f *fixture) settle() {
	f.T.Helper()
	barrier := &Widget{Spec: testfixture.Spec{Size: 1}}
	barrier.Namespace, barrier.GenerateName = f.Namespace, "barrier"
	require.NoError(f.T, f.Other.Create(f.T.Context(), barrier))
	testenv.WaitFor(f.T, f.Other, barrier, func(w *Widget) bool { return len(w.Status.Conditions) > 0 })
}

func (f *fixture) requireNoErrorLogged() {
	f.T.Helper()
	for _, line := range f.logs.all() {
		require.NotRegexp(f.T, `"msg"="Reconciler error"`, line)
	}
}

func isReady(w *Widget) bool { return status.IsTrue(w, status.Ready) }

func hasReason(reason string) func(*Widget) bool {
	return func(w *Widget) bool {
		c := meta.FindStatusCondition(w.Status.Conditions, status.Ready)
		return c != nil && c.Reason == reason
	}
}

// conditions gives "status/reason" by type.
func conditions(w *Widget) map[string]string {
	out := map[string]string{}
	for _, c := range w.Status.Conditions {
		out[c.Type] = string(c.Status) + "/" + c.Reason
	}
	return out
}

func message(w *Widget) string {
	return meta.FindStatusCondition(w.Status.Conditions, status.Ready).Message
}

// receive waits for a hook to signal.
func receive[E comparable](t *testing.T, c <-chan E) (e E) {
	t.Helper()
	select {
	case e = <-c:
	case <-time.After(patience):
		t.Fatal("the hook did not get there")
	}
	return e
}

// awaitWorkers returns once the initial list is over.
func (f *fixture) awaitWorkers() {
	f.T.Helper()
	<-f.mgr.Elected()
	f.eventually(func(t *assert.CollectT) { require.NoError(t, check(f.app.Synced)) })
}
