package controller

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
)

// stall holds back the first write to a path with the suffix. The write then
// reaches the server even if its sender has given up, as one on the wire would.
func stall(t *testing.T, cfg *rest.Config, suffix string) (stalled func() bool, release func()) {
	var once sync.Once
	reached, reach := context.WithCancel(context.Background())
	released, letGo := context.WithCancel(t.Context())
	answered := make(chan struct{})
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			first := false
			if req.Method == http.MethodPatch && strings.HasSuffix(req.URL.Path, suffix) {
				once.Do(func() { first = true })
			}
			if first {
				defer close(answered)
				reach()
				<-released.Done()
				req = req.WithContext(context.WithoutCancel(req.Context()))
			}
			return next.RoundTrip(req)
		})
	})
	return func() bool { return reached.Err() != nil }, func() { letGo(); <-answered }
}

func TestObjectsMoveBetweenThreeShardsOfWhichOneIsKilled(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, shared), t.Context()
	shard := func(label string) app.Flags {
		return app.Flags{WatchLabelSelector: "shard=" + label, LeaderElect: true, LeaderElectionNamespace: c.id}
	}
	var dead atomic.Bool
	x, z := shared.Config(), intercept(shared.Config(), func(*http.Request) int {
		if dead.Load() {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	xStalled, releaseX := stall(t, x, "-a/secrets/racing")
	zStalled, releaseZ := stall(t, z, "-b/secrets/halfway")
	c.run(x, shard("x"))
	c.run(shared.Config(), shard("y"))
	var killed sync.WaitGroup
	killed.Go(func() { _ = Run(ctx, z, c.shard(shard("z"))) }) // it loses its Lease
	t.Cleanup(killed.Wait)

	// Each Mirror has a source of its own name.
	object := func(name string) *v1alpha1.Mirror {
		m := c.object("a", "b")
		m.Name, m.Spec.SecretName = name, name
		return m
	}
	move := func(name, label string) { c.patch(object(name), `{"metadata":{"labels":{"shard":"`+label+`"}}}`) }
	rotate := func(name string) {
		source := c.secret(home, "two")
		source.Name = name
		require.NoError(t, c.Update(ctx, source))
	}
	for name, label := range (values{"resting": "x", "racing": "x", "staying": "y", "stranded": "z", "halfway": "z", "deleted": "z"}) {
		source := c.secret(home, "one")
		source.Name = name
		c.create(source, object(name))
		move(name, label)
	}
	for _, name := range []string{"resting", "staying", "stranded", "deleted"} {
		c.awaitOf(object(name), "Copied", values{"a": "one", "b": "one"})
	}
	require.Eventually(t, func() bool { return xStalled() && zStalled() }, deadline, tick)
	var leases coordinationv1.LeaseList
	require.NoError(t, c.List(ctx, &leases, client.InNamespace(c.id)))
	assert.Len(t, leases.Items, 3)

	// The new shard copies a new value while the old one's write is on its way.
	move("resting", "y")
	move("racing", "y")
	rotate("racing")
	c.awaitOf(object("racing"), "Copied", values{"a": "two", "b": "two"})
	releaseX()

	dead.Store(true)
	releaseZ()
	require.Equal(t, values{"a": "one"}, c.valuesOf(t, "halfway"))
	require.NoError(t, c.Delete(ctx, object("deleted")))
	move("stranded", "x")
	move("halfway", "y")
	move("deleted", "x")
	c.awaitOf(object("deleted"), "", values{})

	for _, name := range []string{"resting", "racing", "staying", "stranded", "halfway"} {
		rotate(name)
		c.awaitOf(object(name), "Copied", values{"a": "two", "b": "two"})
		require.NoError(t, c.Delete(ctx, object(name)))
		c.awaitOf(object(name), "", values{})
	}
}
