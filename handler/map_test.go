package handler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

var errLookup = errors.New("look-up failed")

// recordingQueue keeps every add. A real queue would hide a repeated one.
type recordingQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	stopped atomic.Bool
	mu      sync.Mutex
	adds    []string
}

func (q *recordingQueue) Add(r reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, r) }
func (q *recordingQueue) ShuttingDown() bool      { return q.stopped.Load() }

func (q *recordingQueue) AddWithOpts(opts priorityqueue.AddOpts, requests ...reconcile.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range requests {
		if opts.Priority != nil && *opts.Priority == ctrlhandler.LowPriority {
			r.Name += " (low)"
		}
		q.adds = append(q.adds, r.Name)
	}
}

func (q *recordingQueue) added() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.adds)
}

func request(namespace, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}
}

// owned returns a Secret that toOwners maps to the given names.
func owned(version, owners string) client.Object {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "secret", ResourceVersion: version, Annotations: map[string]string{"owners": owners},
	}}
}

func toOwners(_ context.Context, obj client.Object) (requests []reconcile.Request, _ error) {
	for name := range strings.FieldsSeq(obj.GetAnnotations()["owners"]) {
		requests = append(requests, request("", name))
	}
	return requests, nil
}

func newHandler(t *testing.T, fn handler.MapFunc[client.Object], opts handler.Options) ctrlhandler.EventHandler {
	t.Helper()
	if opts.Registerer == nil {
		opts.Registerer = prometheus.NewRegistry()
	}
	h, err := handler.New("test", fn, opts)
	require.NoError(t, err)
	return h
}

func quiet(t *testing.T) context.Context { return logr.NewContext(t.Context(), logr.Discard()) }

// advance moves the fake clock of a synctest bubble.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func metric(t *testing.T, registry *prometheus.Registry, name string) float64 {
	t.Helper()
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.Metric[0].GetCounter().GetValue() + family.Metric[0].GetGauge().GetValue()
		}
	}
	require.Fail(t, "no metric "+name)
	return 0
}

func TestUpdateMapsOldAndNewAndAddsEachRequestOnce(t *testing.T) {
	q := &recordingQueue{}
	newHandler(t, toOwners, handler.Options{}).Update(quiet(t),
		event.UpdateEvent{ObjectOld: owned("1", "old both both"), ObjectNew: owned("2", "both new")}, q)
	assert.Equal(t, []string{"old", "both", "new"}, q.added())
}

func TestOnlyInitialListAndResyncHaveLowPriority(t *testing.T) {
	var tracker handler.Tracker
	tracker.Set(client.ObjectKey{Name: "a"}, secretRef("secret"))
	for name, h := range map[string]ctrlhandler.EventHandler{
		"map":     newHandler(t, toOwners, handler.Options{}),
		"tracker": tracker.Handler(secretKind),
	} {
		ctx, q, v1, v2 := quiet(t), &recordingQueue{}, owned("1", "a"), owned("2", "a")
		h.Create(ctx, event.CreateEvent{Object: v1, IsInInitialList: true}, q)
		h.Update(ctx, event.UpdateEvent{ObjectOld: v1, ObjectNew: v1}, q)
		h.Create(ctx, event.CreateEvent{Object: v1}, q)
		h.Update(ctx, event.UpdateEvent{ObjectOld: v1, ObjectNew: v2}, q)
		h.Delete(ctx, event.DeleteEvent{Object: v2}, q)
		h.Generic(ctx, event.GenericEvent{Object: v2}, q)
		assert.Equal(t, []string{"a (low)", "a (low)", "a", "a", "a", "a"}, q.added(), name)
	}
}

func TestQueueWithoutPrioritiesGetsInitialObjects(t *testing.T) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer q.ShutDown()
	newHandler(t, toOwners, handler.Options{}).Create(quiet(t), event.CreateEvent{Object: owned("1", "a"), IsInInitialList: true}, q)
	assert.Equal(t, 1, q.Len())
}

func TestFailedMappingIsReportedAndRetriedOffTheCallersGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged []string
		ctx, cancel := context.WithCancel(logr.NewContext(t.Context(),
			funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{})))
		var calls atomic.Int32
		q, registry := &recordingQueue{}, prometheus.NewRegistry()
		h := newHandler(t, func(ctx context.Context, obj client.Object) ([]reconcile.Request, error) {
			if calls.Add(1) == 1 {
				return []reconcile.Request{request("", "partial")}, errLookup
			}
			assert.NoError(t, ctx.Err(), "a retry outlives the event's context")
			return toOwners(ctx, obj)
		}, handler.Options{Registerer: registry})

		h.Create(ctx, event.CreateEvent{Object: owned("1", "a"), IsInInitialList: true}, q)
		cancel()
		assert.Equal(t, []string{"partial (low)"}, q.added())
		assert.Equal(t, 1.0, metric(t, registry, "reconcilekit_handler_pending_retries"))

		advance(time.Hour)
		assert.Equal(t, []string{"partial (low)", "a (low)"}, q.added())
		assert.Equal(t, 0.0, metric(t, registry, "reconcilekit_handler_pending_retries"))
		assert.Equal(t, 1.0, metric(t, registry, "reconcilekit_handler_map_errors_total"))
		require.Len(t, logged, 1)
		assert.Contains(t, logged[0], errLookup.Error())
		assert.NotContains(t, logged[0], "owners", "the object's contents are not logged")
	})
}

func TestRetriesBackOffUpToTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gaps []int64
		last := time.Now()
		newHandler(t, func(context.Context, client.Object) ([]reconcile.Request, error) {
			gaps, last = append(gaps, time.Since(last).Milliseconds()), time.Now()
			if len(gaps) < 7 {
				return nil, errLookup
			}
			return nil, nil
		}, handler.Options{MaxBackoff: 100 * time.Millisecond}).Delete(quiet(t), event.DeleteEvent{Object: owned("1", "")}, &recordingQueue{})
		advance(time.Hour)
		assert.Equal(t, []int64{0, 10, 20, 40, 80, 100, 100}, gaps)
	})
}

func TestNoVersionIsLostInAnOutageAndRetriesRunOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recovered atomic.Bool
		var running atomic.Int32
		q := &recordingQueue{}
		h := newHandler(t, func(ctx context.Context, obj client.Object) ([]reconcile.Request, error) {
			if !recovered.Load() {
				return nil, errLookup
			}
			assert.EqualValues(t, 1, running.Add(1))
			defer running.Add(-1)
			time.Sleep(time.Second)
			return toOwners(ctx, obj)
		}, handler.Options{})

		want := []string{"0"}
		for i := range 50 {
			from, to := fmt.Sprint(i), fmt.Sprint(i+1)
			h.Update(quiet(t), event.UpdateEvent{ObjectOld: owned(from, from), ObjectNew: owned(to, to)}, q)
			want = append(want, to)
		}
		advance(10 * time.Minute)
		recovered.Store(true)
		advance(10 * time.Minute)
		assert.ElementsMatch(t, want, slices.Compact(slices.Sorted(slices.Values(q.added()))))
	})
}

func TestHungRetryNeitherStarvesOthersNorOutlivesTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls, running atomic.Int32
		q, registry := &recordingQueue{}, prometheus.NewRegistry()
		h := newHandler(t, func(ctx context.Context, obj client.Object) ([]reconcile.Request, error) {
			if calls.Add(1) <= 2 {
				return nil, errLookup
			}
			if obj.GetResourceVersion() == "hangs" {
				running.Add(1)
				defer running.Add(-1)
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return toOwners(ctx, obj)
		}, handler.Options{Registerer: registry})
		h.Create(quiet(t), event.CreateEvent{Object: owned("hangs", "a")}, q)
		advance(time.Millisecond)
		h.Create(quiet(t), event.CreateEvent{Object: owned("1", "b")}, q)

		advance(35 * time.Second)
		assert.Equal(t, []string{"b"}, q.added())
		require.EqualValues(t, 1, running.Load())

		q.stopped.Store(true)
		advance(time.Second)
		assert.Zero(t, running.Load())
		assert.Zero(t, metric(t, registry, "reconcilekit_handler_pending_retries"))
	})
}

func TestRetriesEndOnATerminalErrorOrAtShutdown(t *testing.T) {
	for name, failure := range map[string]error{"terminal": reconcile.TerminalError(errLookup), "shutdown": errLookup} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			q, registry := &recordingQueue{}, prometheus.NewRegistry()
			newHandler(t, func(context.Context, client.Object) ([]reconcile.Request, error) {
				calls.Add(1)
				return nil, failure
			}, handler.Options{Registerer: registry}).Create(quiet(t), event.CreateEvent{Object: owned("1", "")}, q)
			q.stopped.Store(name == "shutdown")
			advance(time.Hour)
			assert.EqualValues(t, 1, calls.Load(), name)
			assert.Equal(t, 1.0, metric(t, registry, "reconcilekit_handler_map_errors_total"), name)
		})
	}
}

func TestSetUpMistakesAreErrors(t *testing.T) {
	_, err := handler.New("", toOwners, handler.Options{})
	assert.ErrorContains(t, err, "no name")
	_, err = handler.New[client.Object]("h", nil, handler.Options{})
	assert.ErrorContains(t, err, "nil")
	_, err = handler.New("h", toOwners, handler.Options{MaxBackoff: -1})
	assert.ErrorContains(t, err, "negative")
	_, err = handler.ByLabel[client.Object]("not a key", handler.Namespaced)
	assert.ErrorContains(t, err, "not a key")
	_, err = handler.ByAnnotation[client.Object]("", handler.Namespaced)
	assert.ErrorContains(t, err, "annotation key")
}
