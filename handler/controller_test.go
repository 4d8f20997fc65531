package handler_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const deadline, tick = 60 * time.Second, 10 * time.Millisecond

// startServer starts an API server that has the namespace "ns".
func startServer(t *testing.T) (*rest.Config, client.Client) {
	log.SetLogger(logr.Discard())
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers})
	require.NoError(t, srv.Client().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}}))
	return srv.Config(), srv.Client()
}

func newManager(t *testing.T, cfg *rest.Config) manager.Manager {
	mgr, err := manager.New(cfg, manager.Options{
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(t, err)
	return mgr
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

// passes counts the reconciles of each name.
type passes struct {
	mu     sync.Mutex
	counts map[string]int
}

func (p *passes) Reconcile(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts == nil {
		p.counts = map[string]int{}
	}
	p.counts[req.Name]++
	return reconcile.Result{}, nil
}

func (p *passes) of(name string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[name]
}

func (p *passes) await(t *testing.T, name string, count int) {
	t.Helper()
	require.Eventually(t, func() bool { return p.of(name) >= count }, deadline, tick, "pass %d of %s", count, name)
}

func TestOneFailedListDoesNotLoseTheWakeUp(t *testing.T) {
	cfg, c := startServer(t)
	require.NoError(t, c.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("user")}))
	var calls atomic.Int32
	users := newHandler(t, func(ctx context.Context, secret client.Object) ([]reconcile.Request, error) {
		if calls.Add(1) == 1 {
			return nil, errLookup
		}
		var list corev1.ConfigMapList
		if err := c.List(ctx, &list, client.InNamespace(secret.GetNamespace())); err != nil {
			return nil, err
		}
		return []reconcile.Request{request("ns", list.Items[0].Name)}, nil
	}, handler.Options{})

	mgr, seen := newManager(t, cfg), &passes{}
	require.NoError(t, builder.ControllerManagedBy(mgr).Named("users").Watches(&corev1.Secret{}, users).Complete(seen))
	testenv.Run(t, mgr.Start)
	require.NoError(t, c.Create(t.Context(), &corev1.Secret{ObjectMeta: named("secret")}))
	seen.await(t, "user", 1)
}

// meter counts the bytes of every reply.
type meter struct {
	http.RoundTripper
	bytes *atomic.Int64
}

func (m meter) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := m.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, m), resp.Body}
	}
	return resp, err
}

func (m meter) Write(p []byte) (int, error) {
	m.bytes.Add(int64(len(p)))
	return len(p), nil
}

func TestTrackerOnAMetadataWatch(t *testing.T) {
	cfg, c := startServer(t)
	var received atomic.Int64
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return meter{next, &received} })
	var tracker handler.Tracker
	mgr, seen := newManager(t, cfg), &passes{}
	require.NoError(t, builder.ControllerManagedBy(mgr).
		For(&appsv1.Deployment{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesMetadata(&corev1.Secret{}, tracker.Handler(secretKind)).
		Complete(seen))
	testenv.Run(t, mgr.Start)

	// Events arrive in order, so once a new Secret has woken its referrer, all
	// earlier changes have been handled.
	flush := func(t *testing.T, name string) {
		tracker.Set(client.ObjectKey{Name: name}, secretRef(name))
		require.NoError(t, c.Create(t.Context(), &corev1.Secret{ObjectMeta: named(name)}))
		seen.await(t, name, 1)
	}
	flush(t, "started")
	referrer, secret := client.ObjectKey{Namespace: "ns", Name: "app"}, &corev1.Secret{ObjectMeta: named("token")}

	t.Run("a missing object wakes on its creation", func(t *testing.T) {
		tracker.Set(referrer, secretRef("token"))
		require.NoError(t, c.Create(t.Context(), secret))
		seen.await(t, "app", 1)
	})
	t.Run("new data wakes despite the primary's generation filter", func(t *testing.T) {
		secret.Data = map[string][]byte{"token": []byte("rotated")}
		require.NoError(t, c.Update(t.Context(), secret))
		seen.await(t, "app", 2)
	})
	t.Run("unrelated Secrets wake nobody and their data is not fetched", func(t *testing.T) {
		before := received.Load()
		for i := range 5 {
			big := &corev1.Secret{ObjectMeta: named(fmt.Sprint("big-", i)), Data: map[string][]byte{"blob": make([]byte, 1e6)}}
			require.NoError(t, c.Create(t.Context(), big))
		}
		flush(t, "after-big")
		assert.Less(t, received.Load()-before, int64(1e6))
		assert.Equal(t, 2, seen.of("app"))
	})
	t.Run("a dropped reference stops at once", func(t *testing.T) {
		tracker.Set(referrer, secretRef("another"))
		require.NoError(t, c.Delete(t.Context(), secret))
		flush(t, "after-drop")
		assert.Equal(t, 2, seen.of("app"))
	})
}
