package app_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
)

const modelSeeds = 1000

// A real App and a real queue run against a simulated server and informer, so
// that a seed decides every interleaving and time costs nothing.
func TestEveryChangeReachesAHookAndAQuietObjectComesToRest(t *testing.T) {
	t.Parallel()
	scheme := testfixture.Scheme()
	for seed := range uint64(modelSeeds) {
		synctest.Test(t, func(t *testing.T) {
			m := &model{t: t, rand: rand.New(rand.NewPCG(seed, 0)), withDue: seed%2 == 0, hasGeneration: seed%3 != 0}
			// Each seed leaves most kinds of disturbance out, since one wake-up would hide the lack of another.
			m.kinds, m.wakeOnAll = m.rand.Uint32()&m.rand.Uint32(), seed%5 == 0
			m.cluster = &simulatedCluster{scheme: scheme, model: m}
			defer func() {
				if m.queue.ShutDown(); t.Failed() {
					t.Logf("seed %d:\n%s", seed, strings.Join(m.trace, "\n"))
				}
			}()
			m.run()
		})
	}
}

type model struct {
	t                      *testing.T
	rand                   *rand.Rand
	withDue, hasGeneration bool
	wakeOnAll              bool
	kinds                  uint32 // of disturbance, as bits
	cluster                *simulatedCluster
	quiet                  bool // no more changes or faults
	trace                  []string

	// The operator's process.
	app         *app.App[*Widget]
	queue       priorityqueue.PriorityQueue[reconcile.Request]
	cached      *Widget
	undelivered []func() // events that the cache has, and the handler has not had
	dueAtStart  bool
	lastWrite   *Widget // the reply to its last status write, unless a restore has undone it

	child      int    // the state of an object that the operator's own watch covers
	referenced [3]int // the states of the objects of which Apply chooses one
	seen       inputs // by the last Apply that succeeded
	runs       int
}

// inputs is all that Apply must not miss a change to.
type inputs struct {
	uid, request            string
	label, annotation       string
	size, child, referenced int
}

func (m *model) inputs(w *Widget) inputs {
	return inputs{string(w.UID), w.Annotations["run"], w.Labels["k"], w.Annotations["k"], w.Spec.Size, m.child, m.referenced[m.choice(w)]}
}

// choice depends on more than the object, so that only the status can name it.
func (m *model) choice(w *Widget) int { return (w.Spec.Size + m.child) % len(m.referenced) }

func modelRef(name string) handler.Ref {
	return handler.Ref{Kind: schema.GroupKind{Kind: "ConfigMap"}, Name: name}
}

func modelRequest() reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: "w"}}
}

func (m *model) logf(format string, args ...any) {
	m.trace = append(m.trace, fmt.Sprintf(format, args...))
}

func (m *model) chance(oneIn int) bool { return !m.quiet && m.rand.IntN(oneIn) == 0 }

func (m *model) run() {
	m.cluster.replace()
	m.restart()
	for range 5 + m.rand.IntN(30) {
		switch n := m.rand.IntN(20); {
		case n == 0:
			m.restart()
		case n == 1:
			m.drain(time.Second)
		case n < 10:
			time.Sleep(time.Duration(m.rand.IntN(200)) * time.Millisecond)
			m.work()
		default:
			m.disturb()
		}
	}

	m.quiet = true
	m.logf("quiet from here")
	if m.cluster.stored.Annotations["pause"] == "true" {
		m.cluster.edit(func(w *Widget) { delete(w.Annotations, "pause") })
	}
	for m.deliver() || m.work() { // while the cache is still behind
	}
	m.drain(20 * time.Minute)
	w := m.cluster.stored
	require.Equal(m.t, m.inputs(w), m.seen, "a change was missed")
	require.True(m.t, isReady(w) && w.Status.ID == "id" && w.Status.Count == w.Spec.Size, "the status is wrong: %+v", w.Status)
	require.Equal(m.t, []string{ours}, w.Finalizers)

	runs, requests := m.runs, m.cluster.requests
	m.drain(time.Hour)
	require.Equal(m.t, []int{runs, requests}, []int{m.runs, m.cluster.requests}, "hooks and requests at rest")
}

// disturb makes one thing happen outside the worker.
func (m *model) disturb() {
	c, n := m.cluster, m.rand.IntN(1000)
	change := func(what string, edit func(*Widget)) {
		c.edit(edit)
		m.logf("%s: version %s", what, c.stored.ResourceVersion)
	}
	kind := m.rand.IntN(14)
	if m.kinds&(1<<kind) == 0 {
		kind = 13 + m.rand.IntN(7)
	}
	switch kind {
	case 0:
		change("spec", func(w *Widget) {
			if w.Spec.Size = n + 1; m.hasGeneration {
				w.Generation++
			}
		})
	case 1:
		change("label", func(w *Widget) { w.Labels = map[string]string{"k": fmt.Sprint(n)} })
	case 2:
		change("status emptied", func(w *Widget) { w.Status = testfixture.Status{} })
	case 3:
		change("Ready overwritten", func(w *Widget) { status.Set(w, status.Ready, metav1.ConditionFalse, "Late", "") })
	case 4:
		change("run request", func(w *Widget) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, "run", fmt.Sprint(n)) })
	case 5:
		change("pause", func(w *Widget) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, "pause", fmt.Sprint(n%3 == 0)) })
	case 6:
		change("finalizer removed", func(w *Widget) { w.Finalizers = nil })
	case 7:
		m.logf("child")
		m.child++
		m.undelivered = append(m.undelivered, func() {
			if n%2 == 0 {
				m.queue.Add(modelRequest())
			} else {
				m.queue.AddAfter(modelRequest(), time.Duration(n%3)*time.Second)
			}
		})
	case 8:
		c.replace()
		m.logf("replaced: version %s", c.stored.ResourceVersion)
	case 9:
		// A backup is older than the cache. No event would tell of any other restore.
		if backup := c.history[n%len(c.history)]; m.cached != nil && inbox.Older(backup.ResourceVersion, m.cached.ResourceVersion) {
			m.logf("restored to version %s", backup.ResourceVersion)
			c.restore(n % len(c.history))
			m.lastWrite = nil
			m.relist()
		}
	case 10:
		m.relist()
	case 11:
		change("annotation", func(w *Widget) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, "k", fmt.Sprint(n)) })
	case 12:
		i := n % len(m.referenced)
		m.logf("referenced object %d", i)
		m.referenced[i]++
		m.undelivered = append(m.undelivered, func() { app.ReferenceChanged(m.app, modelRef(fmt.Sprint(i))) })
	case 13, 14, 15:
		m.receive()
	default:
		m.deliver()
	}
}

// interleave lets things happen in the middle of a reconcile.
func (m *model) interleave() {
	for m.chance(2) {
		m.disturb()
	}
}

// relist skips to the latest state, as after a gap in the watch.
func (m *model) relist() {
	m.logf("relist")
	m.cluster.watch = []*Widget{m.cluster.stored}
	m.receive()
}

// receive moves one event into the cache.
func (m *model) receive() bool {
	if len(m.cluster.watch) == 0 {
		return false
	}
	old, w := m.cached, m.cluster.watch[0]
	m.cached, m.cluster.watch = w, m.cluster.watch[1:]
	events, ctx := app.Events(m.app), context.Background()
	m.undelivered = append(m.undelivered, func() {
		switch {
		case w == nil:
			events.Delete(ctx, event.TypedDeleteEvent[*Widget]{Object: old}, m.queue)
		case old == nil:
			events.Create(ctx, event.TypedCreateEvent[*Widget]{Object: w}, m.queue)
		default:
			m.logf("event %s to %s", old.ResourceVersion, w.ResourceVersion)
			events.Update(ctx, event.TypedUpdateEvent[*Widget]{ObjectOld: old, ObjectNew: w}, m.queue)
		}
	})
	return true
}

// deliver gives one event to its handler.
func (m *model) deliver() bool {
	if len(m.undelivered) == 0 {
		return false
	}
	next := m.undelivered[0]
	m.undelivered = m.undelivered[1:]
	next()
	return true
}

// work does what a controller's worker does, if a request is ready.
func (m *model) work() bool {
	if synctest.Wait(); m.queue.Len() == 0 {
		return false
	}
	req, priority, _ := m.queue.GetWithPriority()
	defer m.queue.Done(req)
	result, err := m.app.Reconcile(context.Background(), req)
	m.logf("reconcile ended with %v, next in %s", err, result.RequeueAfter)
	if err != nil || result.RequeueAfter > 0 {
		m.queue.AddWithOpts(priorityqueue.AddOpts{RateLimited: err != nil, After: result.RequeueAfter, Priority: cmp.Or(result.Priority, &priority)}, req)
	}
	return true
}

// drain lets the informer and the worker catch up, while time passes.
func (m *model) drain(d time.Duration) {
	steps := 0
	for end, pause := time.Now().Add(d), 10*time.Millisecond; time.Now().Before(end); pause *= 2 {
		for m.receive() || m.deliver() || m.work() {
			steps, pause = steps+1, min(pause, time.Second)
			require.Less(m.t, steps, 2000, "it spins")
		}
		time.Sleep(pause)
	}
}

func (m *model) restart() {
	m.logf("restart")
	if m.queue != nil {
		m.queue.ShutDown()
	}
	w := m.cluster.stored
	m.cached, m.undelivered, m.cluster.watch, m.lastWrite = w, nil, nil, nil

	// With Due, a new process learns of earlier changes only from the generation
	// and the conditions. Due has to notice the rest.
	ready := meta.FindStatusCondition(w.Status.Conditions, status.Ready)
	shown := ready == nil || ready.ObservedGeneration != w.Generation
	m.dueAtStart = !shown && (m.seen != m.inputs(w) || !isReady(w) || w.Status.ID == "" || w.Status.Count != w.Spec.Size ||
		w.Status.Endpoint.Host != fmt.Sprint(m.choice(w)))

	h := hooks{Apply: m.apply, Cleanup: succeed, Paused: app.AnnotationIsTrue[*Widget]("pause"), RunRequest: app.AnnotationValue[*Widget]("run")}
	if m.withDue {
		h.Due = func(*Widget) time.Time {
			if m.dueAtStart {
				return time.Time{}
			}
			return time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
		}
	}
	opts := app.Options{Finalizer: ours, Registerer: prometheus.NewRegistry()}
	h.Refs = func(w *Widget) []handler.Ref { return []handler.Ref{modelRef(w.Status.Endpoint.Host)} }
	opts.RefKinds = []app.RefKind{{Object: &corev1.ConfigMap{}}}
	if m.wakeOnAll {
		opts.WakeOn = predicate.ResourceVersionChangedPredicate{}
	}
	var err error
	m.app, err = app.New(simulatedManager{cluster: m.cluster}, h, opts)
	require.NoError(m.t, err)
	m.queue = app.NewQueue(m.app)
	app.Events(m.app).Create(context.Background(), event.TypedCreateEvent[*Widget]{Object: w, IsInInitialList: true}, m.queue)
}

func (m *model) apply(ctx context.Context, w *Widget) (app.Result, error) {
	m.logf("Apply on version %s", w.ResourceVersion)
	if last := m.lastWrite; last != nil && last.UID == w.UID {
		assert.False(m.t, inbox.Older(w.ResourceVersion, last.ResourceVersion), "the copy is older than our last write")
	}
	m.runs++
	m.dueAtStart = false
	seen := m.inputs(w)
	w.Status.Endpoint.Host = fmt.Sprint(m.choice(w))
	if m.interleave(); m.chance(6) {
		return app.Result{}, errors.New("the cloud is down")
	}
	if w.Status.ID = "id"; m.chance(4) {
		_ = app.Checkpoint(ctx, w)
	}
	// A status that changes on each run would spin if our own writes woke the object.
	w.Status.Count, w.Status.Endpoint.Port, m.seen = w.Spec.Size, m.runs, seen
	return app.Result{}, nil
}
