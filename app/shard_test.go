package app_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestEachSelectorHasOneLeaseHoweverItIsSpelled(t *testing.T) {
	lease := func(selector string) string {
		opts := manager.Options{Scheme: testfixture.Scheme(), LeaderElectionID: "widgets"}
		require.NoError(t, app.Shard(&opts, selector, &Widget{}))
		return opts.LeaderElectionID
	}
	require.Equal(t, "widgets", lease(""))
	require.Equal(t, "widgets-cb58c28ed7", lease("shard=a"), "two releases must agree on the name")
	require.Equal(t, lease("shard=a,tier!=x"), lease(" tier notin (x), shard == a, shard in (a)"))
	distinct := map[string]bool{}
	for _, selector := range []string{"shard=a", "shard=b", "shard!=a", "shard", "!shard", "shard in (a,b)", "shard="} {
		distinct[lease(selector)] = true
	}
	require.Len(t, distinct, 7)
}

func TestAShardNarrowsTheSelectorsThatTheCacheHas(t *testing.T) {
	team, key := labels.SelectorFromSet(labels.Set{"team": "x"}), &Widget{}
	shard := func(c cache.Options) cache.ByObject {
		opts := manager.Options{Scheme: testfixture.Scheme(), Cache: c}
		require.NoError(t, app.Shard(&opts, "shard=a", &Widget{}))
		require.Len(t, opts.Cache.ByObject, 1)
		for _, byObject := range opts.Cache.ByObject {
			return byObject
		}
		return cache.ByObject{}
	}
	inA := map[string]cache.Config{"a": {LabelSelector: team}}
	for _, got := range []labels.Selector{
		shard(cache.Options{DefaultLabelSelector: team}).Label,
		shard(cache.Options{ByObject: map[client.Object]cache.ByObject{key: {Label: team}}}).Label,
		shard(cache.Options{DefaultNamespaces: inA}).Namespaces["a"].LabelSelector,
		shard(cache.Options{ByObject: map[client.Object]cache.ByObject{key: {Namespaces: inA}}}).Namespaces["a"].LabelSelector,
	} {
		require.Equal(t, "shard=a,team=x", got.String())
	}
	require.Equal(t, "team=x", inA["a"].LabelSelector.String(), "the caller's options are not changed")
}

func TestABadShardIsAnError(t *testing.T) {
	require.ErrorContains(t, app.Shard(&manager.Options{}, "shard in a", &corev1.Pod{}), `selector "shard in a"`)
	require.ErrorContains(t, app.Shard(&manager.Options{}, "shard=a"), "each kind to divide")
	require.ErrorContains(t, app.Shard(&manager.Options{}, "shard=a", &Widget{}), "no kind is registered")
}

func TestObjectsMoveBetweenThreeShardsAlsoWhileAHookRuns(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	const objects = 9
	var external sync.Map // the shard that applied each last, by UID
	blocked, stops := make(chan bool, 1), map[string]func(){}
	for _, shard := range []string{"0", "1", "2"} {
		f.tune = func(o *manager.Options) {
			o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "widgets", f.Namespace
			require.NoError(t, app.Shard(o, "shard="+shard, &Widget{}))
		}
		f.start(hooks{
			Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
				assert.Equal(t, shard, w.Labels["shard"])
				external.Store(w.UID, shard)
				if w.Spec.Size == 2 && shard == "1" {
					blocked <- true
					<-ctx.Done()
				}
				w.Status.Phase = "Up"
				return app.Result{}, ctx.Err()
			},
			Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
				external.Delete(w.UID)
				return app.Result{}, nil
			},
		}, app.Options{})
		stops[shard] = f.stop
	}
	move := func(i, shard int) {
		f.Patch(fmt.Sprint("w", i), fmt.Sprintf(`{"metadata":{"labels":{"shard":"%d"}}}`, shard))
	}
	awaitAll := func(n int) {
		f.eventually(func(t *assert.CollectT) {
			var all testfixture.WidgetList
			require.NoError(t, f.Other.List(ctx, &all, client.InNamespace(f.Namespace)))
			require.Len(t, all.Items, n)
			for _, w := range all.Items {
				shard, _ := external.Load(w.UID)
				require.True(t, isReady(&w) && w.Status.ObservedGeneration == w.Generation && shard == w.Labels["shard"], w.Name)
			}
		})
	}
	for i := range objects {
		f.Create(fmt.Sprint("w", i))
		move(i, i%3)
	}
	awaitAll(objects)
	var leases coordinationv1.LeaseList
	require.NoError(t, f.Other.List(ctx, &leases, client.InNamespace(f.Namespace)))
	require.Len(t, leases.Items, 3)

	f.Patch("w1", `{"spec":{"size":2}}`)
	receive(t, blocked)
	move(1, 2)
	stops["0"]()
	f.Delete("w0") // it waits for a shard
	for i := 0; i < objects; i += 3 {
		move(i, 1)
	}
	awaitAll(objects - 1)

	require.NoError(t, f.Other.DeleteAllOf(ctx, &Widget{}, client.InNamespace(f.Namespace)))
	awaitAll(0)
	require.EqualValues(t, objects, f.cleanups.Load())
	for uid := range external.Range {
		t.Errorf("%s was not cleaned up", uid)
	}
}

func TestAClusterScopedKindIsShardedBesideASelectorForANamespace(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	mgr, err := app.NewManager(f.Config, app.Flags{WatchLabelSelector: corev1.LabelMetadataName + "=" + f.Namespace}, manager.Options{
		Scheme: testfixture.Scheme(),
		Cache:  cache.Options{DefaultNamespaces: map[string]cache.Config{f.Namespace: {LabelSelector: labels.SelectorFromSet(labels.Set{"team": "x"})}}},
	}, &corev1.Namespace{}, &Widget{})
	require.NoError(t, err)
	testenv.Run(t, mgr.Start)
	require.True(t, mgr.GetCache().WaitForCacheSync(ctx))
	require.NoError(t, mgr.GetCache().Get(ctx, client.ObjectKey{Name: f.Namespace}, &corev1.Namespace{}))
	require.True(t, apierrors.IsNotFound(mgr.GetCache().Get(ctx, client.ObjectKey{Name: "default"}, &corev1.Namespace{})))
}
