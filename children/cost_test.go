package children_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// costly is an owner whose Applier is measured. Nothing here is parallel, since
// the heap and its counters are those of the whole process.
type costly struct {
	tb    testing.TB
	owner *Shop
	cfg   *rest.Config
}

func newCostly(tb testing.TB) costly {
	c := costly{tb, in(server.Namespace(tb), &Shop{ObjectMeta: named("shop")}), server.Config()}
	require.NoError(tb, server.Client().Create(tb.Context(), c.owner))
	return c
}

// start returns the Apply of a new Applier.
func (c costly) start() (apply func(list) error) {
	mgr, err := cluster.New(c.cfg, func(o *cluster.Options) { o.Scheme = server.Client().Scheme() })
	require.NoError(c.tb, err)
	kids, err := children.New(mgr, &Shop{}, children.Options{
		Domain: domain, Namespaces: []string{c.owner.Namespace}, Registerer: prometheus.NewRegistry(),
		Kinds: []client.Object{&corev1.ConfigMap{}, &corev1.Service{}, &appsv1.Deployment{}},
	})
	require.NoError(c.tb, err)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	c.tb.Cleanup(queue.ShutDown)
	require.NoError(c.tb, kids.Source().Start(c.tb.Context(), queue))
	require.NoError(c.tb, kids.Source().WaitForSync(c.tb.Context()))
	return func(l list) error {
		_, err := kids.Apply(c.tb.Context(), c.owner, l)
		return err
	}
}

// answerWrites keeps writes from the server, and echoes them with that status.
func (c costly) answerWrites(status int) {
	testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPatch {
			return next.RoundTrip(r)
		}
		reply := httptest.NewRecorder()
		reply.Header().Set("Content-Type", "application/json")
		reply.WriteHeader(status)
		_, err := reply.Body.ReadFrom(r.Body)
		return reply.Result(), err
	})
}

func heap() (stats goruntime.MemStats) {
	goruntime.GC()
	goruntime.GC() // a pool takes two
	goruntime.ReadMemStats(&stats)
	return stats
}

// sharingSettings returns an idle Apply of n workloads that one ConfigMap restarts.
func sharingSettings(tb testing.TB, n, size int) (idle func()) {
	settings := configMap("settings", "k", strings.Repeat("x", size))
	l := listOf(settings)
	for i := range n {
		l = append(l, children.Child{Object: deployment(fmt.Sprint("d", i), "shop:1"), RestartOn: map[string]client.Object{"settings": settings}})
	}
	c := newCostly(tb)
	c.answerWrites(http.StatusCreated)
	apply := c.start()
	require.NoError(tb, apply(l))
	return func() { require.NoError(tb, apply(l)) }
}

// keptAfterFailedCreates returns the bytes that stay in use.
func keptAfterFailedCreates(tb testing.TB, n int) float64 {
	c := newCostly(tb)
	c.answerWrites(http.StatusInternalServerError)
	apply := c.start()
	require.Error(tb, apply(listOf(configMap("first"))))
	before := heap()
	for i := range n {
		require.Error(tb, apply(listOf(configMap(fmt.Sprint("c", i)))))
	}
	after := heap()
	goruntime.KeepAlive(apply)
	return float64(after.HeapAlloc) - float64(before.HeapAlloc)
}

func TestAConfigMapThatRestartsManyWorkloadsIsHashedOnce(t *testing.T) {
	allocations := func(workloads int) float64 {
		keys := map[string]string{}
		for i := range 2000 { // hashing allocates for each key
			keys[fmt.Sprint(i)] = "v"
		}
		var l list
		for i := range workloads {
			settings := &corev1.ConfigMap{ObjectMeta: named("settings"), Data: keys}
			l = append(l, children.Child{Object: deployment(fmt.Sprint("d", i), "shop:1"), RestartOn: map[string]client.Object{"settings": settings}})
		}
		c := newCostly(t)
		c.answerWrites(http.StatusCreated)
		apply := c.start()
		return testing.AllocsPerRun(3, func() { require.NoError(t, apply(l)) })
	}
	assert.Less(t, allocations(41)-allocations(1), 40*1000.0)
}

func BenchmarkAnIdleApplyOfWorkloadsThatShareAConfigMap(b *testing.B) {
	for _, c := range [][2]int{{300, 5}, {300, 500_000}, {3000, 5}, {3000, 500_000}, {300, 5_000_000}} {
		b.Run(fmt.Sprintf("%d workloads, %d bytes", c[0], c[1]), func(b *testing.B) {
			for idle := sharingSettings(b, c[0], c[1]); b.Loop(); {
				idle()
			}
		})
	}
}

func BenchmarkFailedCreates(b *testing.B) {
	for _, n := range []int{30_000, 300_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(keptAfterFailedCreates(b, n), "B-kept")
			}
		})
	}
}

func BenchmarkTheCheckOf300Children(b *testing.B) {
	c := newCostly(b)
	var l list
	for i := range 100 {
		name := fmt.Sprint("c", i)
		headless := service(name)
		headless.Spec.ClusterIP = corev1.ClusterIPNone
		l = append(l, listOf(configMap(name, "k", "v"), headless, deployment(name, "shop:1"))...)
	}
	apply := c.start()
	require.NoError(b, apply(l))
	require.NoError(b, server.Settle(b.Context()))
	b.Run("at rest", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, apply(l))
		}
	})
	b.Run("after a restart", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			apply := c.start()
			b.StartTimer()
			require.NoError(b, apply(l))
		}
	})
}
