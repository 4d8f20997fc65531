package controller

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// cable carries an operator's TCP connections. Cutting it breaks them, watches
// included, and refuses new ones.
type cable struct {
	mu      sync.Mutex
	conns   []net.Conn
	down    bool
	refused atomic.Int32
}

func (c *cable) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down {
		c.refused.Add(1)
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cable) setDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
	for _, conn := range c.conns {
		_ = conn.Close() // it may be closed already
	}
	c.conns = nil
}

func (c *cluster) hasLeases(n int) action {
	var leases coordinationv1.LeaseList
	list := func(ctx context.Context) error { return c.List(ctx, &leases) }
	return all(list, holds(fmt.Sprint("there are ", n, " Leases"), func() bool { return len(leases.Items) == n }))
}

const buses = 20

// load is work that a cut interrupts half-way: at least one bus then has a
// Secret of which its status knows nothing.
type load struct {
	*cluster
	cable   cable
	secrets corev1.SecretList // at the cut
}

func (l *load) config() *rest.Config {
	cfg := l.server.Config()
	cfg.Dial = l.cable.dial
	var services atomic.Int32
	return intercept(cfg, func(req *http.Request) int {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/services/") && services.Add(1) == buses/2 {
			l.cable.setDown(true)
		}
		return 0
	})
}

// interrupt creates the buses and waits for the cut. Unseen by the operator, it
// then deletes one bus that has children, and makes another external. It returns
// a check of the state that must follow.
func (l *load) interrupt() action {
	for i := range buses {
		l.do(l.create(native(fmt.Sprint("bus", i))))
	}
	l.await(holds("the cable is cut", func() bool { return l.cable.refused.Load() > 0 }))
	require.NoError(l.t, l.List(l.t.Context(), &l.secrets))
	require.GreaterOrEqual(l.t, len(l.secrets.Items), 4)
	require.Less(l.t, len(l.secrets.Items), buses, "work remains")

	deleted, switched := l.secrets.Items[0].OwnerReferences[0].Name, l.secrets.Items[1].OwnerReferences[0].Name
	l.do(l.delete(native(deleted)), l.patch(native(switched), toExternal))
	checks := []action{l.isGone(native(deleted)), l.isReady(switched)}
	var natives []string
	for i := range buses {
		if bus := fmt.Sprint("bus", i); bus != deleted && bus != switched {
			natives, checks = append(natives, bus), append(checks, l.isReady(bus))
		}
	}
	return all(l.childrenBelongTo(natives...), all(checks...))
}

func (l *load) assertTokensKept() {
	for _, before := range l.secrets.Items[2:] {
		after := &corev1.Secret{ObjectMeta: named(before.Name)}
		l.do(l.get(after))
		assert.Equal(l.t, before.Data, after.Data, before.Name)
	}
}

func TestStandbyFinishesTheWorkOfAKilledLeader(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a Lease to expire")
	}
	t.Parallel()
	l := &load{cluster: newCluster(t, shared)}
	flags := app.Flags{LeaderElect: true, LeaderElectionNamespace: l.namespace}
	var leader sync.WaitGroup
	var leaderErr atomic.Pointer[error]
	leader.Go(func() { leaderErr.Store(new(Run(t.Context(), l.config(), l.shard(flags)))) })
	t.Cleanup(leader.Wait)
	l.await(l.hasLeases(1))

	cfg, standby := testenv.Count(l.server.Config())
	l.run(cfg, flags)
	l.await(holds("the standby is waiting", func() bool { return len(standby.Requests().For("leases")) > 0 }))

	finished := l.interrupt()
	l.await(holds("the Lease has expired", func() bool { return len(standby.Requests().For("leases").Writes()) > 0 }))
	assert.Equal(t, "leases", standby.Requests().Writes()[0].Resource, "a standby writes nothing")
	l.await(finished)
	l.assertTokensKept()

	l.await(holds("the old leader has given up", func() bool { return leaderErr.Load() != nil }))
	assert.ErrorContains(t, *leaderErr.Load(), "leader election lost")
}

func TestOperatorOutlastsAnAbsentAPIServer(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for retries")
	}
	t.Parallel()
	l := &load{cluster: newCluster(t, shared)}
	l.run(l.config(), app.Flags{})
	finished := l.interrupt()
	l.await(holds("requests and their retries have failed", func() bool { return l.cable.refused.Load() > 150 }))
	l.cable.setDown(false)
	l.await(finished)
	l.assertTokensKept()
}
