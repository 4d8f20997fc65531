package controller

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// finishedKeys collects the queue keys of finished passes from controller-runtime's log.
type finishedKeys struct {
	id   string // of the hub: the Secrets of other tests bring passes too
	mu   sync.Mutex
	keys map[string]bool
}

func (f *finishedKeys) into(ctx context.Context) context.Context {
	finished := regexp.MustCompile(`"Reconcile (?:done|successful).*"namespace"="(.*?)" "name"="(.*?)"`)
	return logr.NewContext(ctx, funcr.New(func(_, line string) {
		if m := finished.FindStringSubmatch(line); m != nil && strings.Contains(m[0], f.id) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.keys == nil {
				f.keys = map[string]bool{}
			}
			f.keys[m[1]+"/"+m[2]] = true
		}
	}, funcr.Options{Verbosity: 5}))
}

func (f *finishedKeys) are(t assert.TestingT, key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	assert.Equal(t, map[string]bool{key: true}, f.keys)
}

func TestBothSecretCachesWakeOneClusterUnderOneKey(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	finished := &finishedKeys{id: h.id}
	testenv.Run(t, func(ctx context.Context) error {
		return Run(finished.into(ctx), h.server.Config(), h.shard(app.Flags{}))
	})

	cluster := h.createCluster("east")
	assert.EqualValues(t, -1, cluster.Status.ObservedGeneration)
	h.awaitReady(cluster, "TokenMissing")

	token := tokenSecret(cluster.Name, "token")
	h.create(namespace(cluster.Name), token)
	h.awaitReady(cluster, "CAMissing")
	assert.Nil(t, h.connection(cluster))

	pem := certificate(t, time.Now().Add(time.Hour))
	ca := caSecret(cluster.Name, "ca", pem)
	h.create(ca)
	h.awaitReady(cluster, "")
	assert.Equal(t, cluster.Generation, cluster.Status.ObservedGeneration)
	assert.Equal(t, map[string]string{"server": cluster.Spec.Server, "ca.crt": pem}, h.connection(cluster))

	ca.Labels = nil
	require.NoError(t, h.Update(t.Context(), ca))
	h.awaitReady(cluster, "CAMissing")
	require.Eventually(t, func() bool { return h.connection(cluster) == nil }, deadline, tick)

	token.Data["token"] = []byte("two words")
	require.NoError(t, h.Update(t.Context(), token))
	h.awaitReady(cluster, "TokenInvalid")
	finished.are(t, "/"+cluster.Name)
}

func TestConnectionFollowsTheSpecTheClockAndIsRestored(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	h.run(h.server.Config(), app.Flags{})
	cluster := h.importCluster("east")

	moved := cluster.DeepCopy()
	moved.Spec.Server = "https://moved.example.com"
	require.NoError(t, h.Patch(t.Context(), moved, client.MergeFrom(cluster)))
	h.awaitReady(cluster, "")
	assert.Equal(t, moved.Spec.Server, h.connection(cluster)["server"])

	require.NoError(t, h.Update(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: v1alpha1.ConnectionConfigMap},
		Data:       map[string]string{"server": "https://edited.example.com"},
	}))
	require.Eventually(t, func() bool { return h.connection(cluster)["server"] == moved.Spec.Server }, deadline, tick)

	require.NoError(t, h.Update(t.Context(), caSecret(cluster.Name, "ca", certificate(t, time.Now().Add(2*time.Second)))))
	h.awaitReady(cluster, "CAExpired")
}

func TestRestartWritesNothing(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	stop := h.run(h.server.Config(), app.Flags{})
	cluster := h.importCluster("east")
	stop()

	cfg, counter := testenv.Count(h.server.Config())
	finished := &finishedKeys{id: h.id}
	testenv.Run(t, func(ctx context.Context) error { return Run(finished.into(ctx), cfg, h.shard(app.Flags{})) })
	require.EventuallyWithT(t, func(c *assert.CollectT) { finished.are(c, "/"+cluster.Name) }, deadline, tick)
	assert.Empty(t, counter.Requests().Writes())
}

func TestClusterStaysUntilItsConnectionIsWithdrawn(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	var allowed atomic.Bool
	h.run(intercept(h.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/configmaps/") {
			var cluster v1alpha1.ManagedCluster
			assert.NoError(t, h.Get(t.Context(), client.ObjectKeyFromObject(h.cluster("east")), &cluster))
			assert.Contains(t, cluster.Finalizers, v1alpha1.Finalizer, "the finalizer is saved before anything is published")
		}
		if req.Method == http.MethodDelete && !allowed.Load() {
			return http.StatusForbidden
		}
		return 0
	}), app.Flags{})
	cluster := h.importCluster("east")

	require.NoError(t, h.Delete(t.Context(), cluster))
	h.awaitReady(cluster, "CleanupFailed")
	assert.NotNil(t, h.connection(cluster))

	setFinalizers := func(list string) {
		require.NoError(t, h.Patch(t.Context(), connectionOf(cluster), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`))))
	}
	setFinalizers(`["example.com/in-use"]`)
	allowed.Store(true)
	h.awaitReady(cluster, "Withdrawing")
	setFinalizers("null")
	testenv.WaitGone(t, h, cluster)
	assert.Nil(t, h.connection(cluster))
}

func TestAConfigMapOfSomeoneElseIsNeverTouched(t *testing.T) {
	t.Parallel()
	h, ctx := newHub(t, shared), t.Context()
	h.run(h.server.Config(), app.Flags{})
	copied := connectionOf(h.importCluster("west"))
	require.NoError(t, h.Get(ctx, client.ObjectKeyFromObject(copied), copied))
	copied.Namespace, copied.UID, copied.ResourceVersion = h.cluster("copied").Name, "", ""

	for cluster, stranger := range map[string]*corev1.ConfigMap{"east": connectionOf(h.cluster("east")), "copied": copied} {
		ns := stranger.Namespace
		h.create(namespace(ns), stranger)
		version := stranger.ResourceVersion
		cluster := h.createCluster(cluster)
		h.awaitReady(cluster, "TokenMissing")
		h.create(tokenSecret(ns, "token"), caSecret(ns, "ca", certificate(t, time.Now().Add(time.Hour))))
		h.awaitReady(cluster, "NameTaken")
		require.NoError(t, h.Delete(ctx, cluster))
		testenv.WaitGone(t, h, cluster)
		require.NoError(t, h.Get(ctx, client.ObjectKeyFromObject(stranger), stranger))
		assert.Equal(t, version, stranger.ResourceVersion)
	}

	cluster := h.createCluster("east")
	h.awaitReady(cluster, "NameTaken")
	require.NoError(t, h.Delete(ctx, connectionOf(cluster)))
	h.awaitReady(cluster, "")
}

func TestAConfigMapThatTheCacheLacksIsNotOverwritten(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	cluster := h.cluster("east")
	var once sync.Once
	h.run(intercept(h.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/configmaps/") {
			once.Do(func() { assert.NoError(t, h.Create(t.Context(), connectionOf(cluster))) })
		}
		return 0
	}), app.Flags{})
	h.create(namespace(cluster.Name), tokenSecret(cluster.Name, "token"), caSecret(cluster.Name, "ca", certificate(t, time.Now().Add(time.Hour))))
	h.awaitReady(h.createCluster("east"), "NameTaken")
	assert.Equal(t, connectionOf(cluster).Data, h.connection(cluster))
}

// The admission of a busy ResourceQuota answers with a conflict, and no event follows.
func TestAConflictThatChangesNoConfigMapIsRetried(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	var conflicts atomic.Int32
	h.run(intercept(h.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/configmaps/") && conflicts.Add(-1) >= 0 {
			return http.StatusConflict
		}
		return 0
	}), app.Flags{})
	cluster := h.importCluster("east")
	conflicts.Store(3) // more than the events that are on their way
	require.NoError(t, h.Delete(t.Context(), connectionOf(cluster)))
	require.Eventually(t, func() bool { return h.connection(cluster) != nil }, deadline, tick)
}

// The operator of any other test would remove the leftover, so this has a server of its own.
func TestWhatAFrozenLeaderPublishesTooLateIsWithdrawn(t *testing.T) {
	t.Parallel()
	h := newHub(t, testenv.NewWith(t, testenv.Options{Scheme: newScheme(), Controllers: testenv.NoControllers}))
	var freeze atomic.Bool
	frozen, wake := make(chan struct{}), make(chan struct{})
	late, counter := testenv.Count(h.server.Config())
	stop := h.run(intercept(late, func(req *http.Request) int {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/configmaps/") && freeze.CompareAndSwap(true, false) {
			close(frozen)
			select {
			case <-wake:
			case <-req.Context().Done():
			}
		}
		if req.Method == http.MethodDelete {
			return http.StatusForbidden // it has lost its Lease by then
		}
		return 0
	}), app.Flags{})
	cluster := h.importCluster("east")
	freeze.Store(true)
	require.NoError(t, h.Delete(t.Context(), connectionOf(cluster)))
	<-frozen

	h.run(h.server.Config(), app.Flags{})
	require.NoError(t, h.Delete(t.Context(), cluster))
	testenv.WaitGone(t, h, cluster)
	counter.Reset()
	close(wake)
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(counter.Requests().For("configmaps").Writes(), func(r testenv.Request) bool { return r.Code == http.StatusCreated })
	}, deadline, tick)
	stop()
	testenv.WaitGone(t, h, connectionOf(cluster))
}

func TestAShardLeavesTheConnectionOfAnother(t *testing.T) {
	t.Parallel()
	h, other := newHub(t, shared), newHub(t, shared)
	stop := h.run(h.server.Config(), app.Flags{})
	cluster := h.importCluster("east")
	stop()

	finished := &finishedKeys{id: h.id}
	testenv.Run(t, func(ctx context.Context) error {
		return Run(finished.into(ctx), shared.Config(), other.shard(app.Flags{}))
	})
	require.EventuallyWithT(t, func(c *assert.CollectT) { finished.are(c, "/"+cluster.Name) }, deadline, tick)
	assert.NotNil(t, h.connection(cluster))
}

func TestCRDRefusesAClusterThatCouldNeverBeImported(t *testing.T) {
	t.Parallel()
	h := newHub(t, shared)
	for want, c := range map[string]struct{ name, server string }{
		"valid for a namespace": {"east.example.com", "https://cluster.example.com"},
		"spec.server":           {"east", "http://cluster.example.com"},
	} {
		assert.ErrorContains(t, h.Create(t.Context(), &v1alpha1.ManagedCluster{
			ObjectMeta: metav1.ObjectMeta{Name: c.name}, Spec: v1alpha1.ManagedClusterSpec{Server: c.server},
		}), want)
	}
}
