package controller

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/app"
)

// stall holds back the first write to a path with the suffix. The write then
// reaches the server even if its sender has given up, as one on the wire would.
func stall(t *testing.T, cfg *rest.Config, suffix string) (stalled action, release func()) {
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
	return holds("a hook is writing to "+suffix, func() bool { return reached.Err() != nil }), func() { letGo(); <-answered }
}

func TestBusesMoveBetweenThreeShardsOfWhichOneIsKilled(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	shard := func(label string) app.Flags {
		return app.Flags{WatchLabelSelector: "shard=" + label, LeaderElect: true, LeaderElectionNamespace: c.namespace}
	}
	move := func(bus, label string) action {
		return c.patch(native(bus), `{"metadata":{"labels":{"shard":"`+label+`"}}}`)
	}
	x, z := shared.Config(), shared.Config()
	var line cable
	z.Dial = line.dial
	xStalled, releaseX := stall(t, x, "/secrets/eventbus-racing")
	zStalled, releaseZ := stall(t, z, "/services/eventbus-halfway")
	c.run(x, shard("x"))
	c.run(shared.Config(), shard("y"))
	var killed sync.WaitGroup
	killed.Go(func() { _ = Run(t.Context(), z, c.shard(shard("z"))) }) // it loses its Lease
	t.Cleanup(killed.Wait)

	for bus, label := range map[string]string{"resting": "x", "racing": "x", "staying": "y", "stranded": "z", "halfway": "z", "deleted": "z"} {
		c.do(c.create(native(bus)), move(bus, label))
	}
	c.await(c.hasLeases(3), xStalled, zStalled, c.isReady("resting"), c.isReady("staying"), c.isReady("stranded"), c.isReady("deleted"))

	// The new shard makes a token while the old one's is on its way.
	c.do(move("resting", "y"), move("racing", "y"))
	c.await(c.isReady("racing"))
	buses, tokens := []string{"resting", "racing", "staying", "stranded", "halfway"}, map[string]map[string][]byte{}
	for _, bus := range buses {
		secret := secretOf(bus)
		c.do(c.get(secret))
		tokens[bus] = secret.Data
	}
	releaseX()

	line.setDown(true)
	releaseZ()
	c.do(c.isGone(serviceOf("halfway")), c.delete(native("deleted")), c.get(native("deleted")))
	c.do(move("stranded", "x"), move("halfway", "y"), move("deleted", "x"))
	c.await(c.isGone(native("deleted")))
	for _, bus := range buses {
		c.reconcileAgain(bus, "11m")
		secret := secretOf(bus)
		c.do(c.get(secret))
		assert.Equal(t, tokens[bus], secret.Data, bus)
	}
	c.do(c.childrenBelongTo(buses...))

	for _, bus := range buses {
		require.NoError(t, c.Delete(t.Context(), native(bus)))
		c.await(c.isGone(native(bus)))
	}
	c.do(c.childrenBelongTo())
}
