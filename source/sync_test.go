package source_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// preloaded feeds an informer a number of Secrets, and then what is sent to changes.
// With a negative count its list never returns.
type preloaded struct {
	count   int
	changes watch.Interface
}

func (p preloaded) informer() toolscache.SharedIndexInformer {
	lw := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (apiruntime.Object, error) {
			if p.count < 0 {
				<-ctx.Done()
			}
			list := &corev1.SecretList{}
			for i := range p.count {
				list.Items = append(list.Items, *secret("ns", fmt.Sprint(i)))
			}
			return list, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			if p.changes == nil {
				return watch.NewFake(), nil
			}
			return p.changes, nil
		},
	}
	return toolscache.NewSharedIndexInformer(toolscache.ToListWatcherWithWatchListSemantics(lw, p), &corev1.Secret{}, 0, nil)
}

func (preloaded) IsWatchListSemanticsUnSupported() bool { return true }

func slowHandler(delay time.Duration, delivered *atomic.Int32) handler.TypedEventHandler[*corev1.Secret, reconcile.Request] {
	return handler.TypedFuncs[*corev1.Secret, reconcile.Request]{
		CreateFunc: func(ctx context.Context, _ event.TypedCreateEvent[*corev1.Secret], _ queue) {
			select {
			case <-time.After(delay):
				delivered.Add(1)
			case <-ctx.Done():
			}
		},
	}
}

func TestWaitEndsOnlyAfterEveryInitialDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delivered atomic.Int32
		src, err := source.New("slow", run(t, preloaded{count: 50}.informer()), slowHandler(time.Second, &delivered), source.Options[*corev1.Secret]{})
		require.NoError(t, err)
		require.NoError(t, src.Start(t.Context(), nil))
		require.NoError(t, src.WaitForSync(t.Context()))
		assert.EqualValues(t, 50, delivered.Load())
	})
}

func TestTimeOutNamesTheSourceAndTheLikelyCause(t *testing.T) {
	for cause, informer := range map[string]func(*testing.T) source.Informer{
		"never started": func(*testing.T) source.Informer { return preloaded{}.informer() },
		"RBAC":          func(t *testing.T) source.Informer { return run(t, preloaded{count: -1}.informer()) },
		"still busy":    func(t *testing.T) source.Informer { return run(t, preloaded{count: 1}.informer()) },
		"has stopped": func(t *testing.T) source.Informer {
			informer := preloaded{count: -1}.informer()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			go informer.RunWithContext(ctx)
			return informer
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			src, err := source.New("stuck", informer(t), slowHandler(time.Hour, &atomic.Int32{}), source.Options[*corev1.Secret]{})
			require.NoError(t, err)
			require.NoError(t, src.Start(t.Context(), nil))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err = src.WaitForSync(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Regexp(t, `source "stuck".*`+cause, err.Error())
		})
	}
}

// countingInformer knows how many handlers it has.
type countingInformer struct {
	source.Informer
	handlers atomic.Int32
}

func (c *countingInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	c.handlers.Add(1)
	return c.Informer.AddEventHandlerWithOptions(h, opts)
}

func (c *countingInformer) RemoveEventHandler(r toolscache.ResourceEventHandlerRegistration) error {
	c.handlers.Add(-1)
	return c.Informer.RemoveEventHandler(r)
}

// bubbleGoroutines leaves out the goroutines of the API server in this process.
func bubbleGoroutines() int {
	synctest.Wait()
	stacks := make([]byte, 32<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), ", synctest bubble ")
}

func TestStoppedSourcesLeaveNoGoroutineOrHandler(t *testing.T) {
	for name, count := range map[string]int{"after sync": 3, "before sync": -1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				informer := &countingInformer{Informer: run(t, preloaded{count: count}.informer())}
				before := bubbleGoroutines()
				ctx, stop := context.WithCancel(t.Context())
				for range 100 {
					src := newSource(t, informer, &recorder[*corev1.Secret]{})
					require.NoError(t, src.Start(ctx, nil))
					go func() { assert.NoError(t, src.WaitForSync(ctx), "a shutdown is not a failure") }()
				}
				require.Greater(t, bubbleGoroutines(), before+100)

				stop()
				assert.Equal(t, before, bubbleGoroutines())
				assert.Zero(t, informer.handlers.Load())
			})
		})
	}
}

func TestChangeOvertakesAStartUpBacklog(t *testing.T) {
	const backlog = 10_000
	changes := watch.NewRaceFreeFake()
	informer := run(t, preloaded{count: backlog, changes: changes}.informer())

	// The handler's calls are in order: once it is given "marker", "change" is queued.
	queued := make(chan struct{})
	src, err := source.New("backlog", informer, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, s *corev1.Secret) []reconcile.Request {
		if s.Name == "marker" {
			close(queued)
			return nil
		}
		r := reconcile.Request{}
		r.Name = s.Name
		return []reconcile.Request{r}
	}), source.Options[*corev1.Secret]{})
	require.NoError(t, err)

	mgr, reconciled, first := newManager(t, srv.Config()), &lines{}, true
	require.NoError(t, builder.ControllerManagedBy(mgr).Named("backlog").WatchesRawSource(src).
		Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			if first {
				first = false
				changes.Add(secret("ns", "change"))
				changes.Add(secret("ns", "marker"))
				<-queued
			}
			reconciled.add(req.Name)
			return reconcile.Result{}, nil
		})))
	testenv.Run(t, mgr.Start)

	require.Eventually(t, func() bool { return len(reconciled.all()) == backlog+1 }, deadline, tick)
	assert.Equal(t, "change", reconciled.all()[1])
}
