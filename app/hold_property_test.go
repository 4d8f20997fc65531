package app_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func TestInAnyOrderAHeldObjectOutlivesItsReferrersAndThenGoes(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { playHolds(newFixture(t), rand.New(rand.NewPCG(seed, 0))) })
	}
}

func playHolds(f *fixture, random *rand.Rand) {
	t, ctx := f.T, f.T.Context()
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	h, replicas := checkingHolds(f), map[string]*fixture{}
	for _, name := range []string{"a", "b"} {
		replicas[name] = f.replica().shard(name)
		replicas[name].start(h, f.holdOptions())
	}
	f.createSecret("r")
	f.createSecret("s")
	for range 80 {
		shard, secret := pick("a", "b"), secretIn(f.Namespace, pick("r", "s"))
		w := &Widget{
			ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: pick("x", "y", "z"), Labels: map[string]string{"shard": shard}},
			Spec:       testfixture.Spec{Secret: secret.Name},
		}
		patch := func(format string, args ...any) error {
			return f.Other.Patch(ctx, w, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
		}
		var err error
		switch n := random.IntN(20); {
		case n < 5:
			err = f.Other.Create(ctx, w)
		case n < 8:
			err = f.Other.Delete(ctx, w)
		case n < 10:
			err = f.Other.Create(ctx, secret)
		case n < 12:
			// With no precondition the server lets a deletion pass a finalizer that is added meanwhile.
			err = f.Other.Get(ctx, client.ObjectKeyFromObject(secret), secret)
			if err == nil {
				err = f.Other.Delete(ctx, secret, client.Preconditions{ResourceVersion: &secret.ResourceVersion})
			}
		case n < 14:
			err = patch(`{"spec":{"secret":%q}}`, secret.Name)
		case n < 16:
			err = patch(`{"metadata":{"labels":{"shard":%q}}}`, shard)
		case n < 17:
			err = patch(`{"metadata":{"annotations":{"orphan":"true"}}}`)
		case n < 18:
			replicas[shard].stop()
			replicas[shard].start(h, f.holdOptions())
		default:
			f.awaitExactHolds()
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			require.NoError(t, client.IgnoreNotFound(err))
		}
	}
	f.awaitExactHolds()
	require.NoError(t, f.Other.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(f.Namespace)))
	require.NoError(t, f.Other.DeleteAllOf(ctx, &Widget{}, client.InNamespace(f.Namespace)))
	f.awaitExactHolds()
	f.eventually(func(t *assert.CollectT) {
		require.Zero(t, app.Indexed(replicas["a"].app)+app.Indexed(replicas["b"].app))
	})
}

// checkingHolds returns hooks that need the Secret of a Widget, from its Apply to its Cleanup.
func checkingHolds(f *fixture) hooks {
	type spec struct {
		uid        types.UID
		generation int64
	}
	var applied sync.Map
	check := func(ctx context.Context, w *Widget, hook string) (app.Result, error) {
		secret, live := secretIn(w.Namespace, w.Spec.Secret), &Widget{}
		err := client.IgnoreNotFound(f.Other.Get(ctx, client.ObjectKeyFromObject(secret), secret))
		if err != nil || f.isHeld(secret) {
			return app.Result{}, err
		}
		err = f.Other.Get(ctx, client.ObjectKeyFromObject(w), live)
		stale := live.UID != w.UID || live.Generation != w.Generation || len(live.Finalizers) == 0
		assert.True(f.T, stale, "%s of %s runs without Secret %s", hook, w.Name, secret.Name)
		return app.Result{}, client.IgnoreNotFound(err)
	}
	h := holding()
	h.Apply = func(ctx context.Context, w *Widget) (app.Result, error) {
		applied.Store(spec{w.UID, w.Generation}, true)
		return check(ctx, w, "Apply")
	}
	h.Cleanup = func(ctx context.Context, w *Widget) (app.Result, error) {
		if _, ok := applied.Load(spec{w.UID, w.Generation - 1}); !ok { // a deletion raises the generation
			return app.Result{}, nil
		}
		return check(ctx, w, "Cleanup")
	}
	return h
}

// awaitExactHolds waits until no Widget is being deleted, and just the Secrets that have a referrer are held.
func (f *fixture) awaitExactHolds() {
	f.T.Helper()
	f.eventually(func(t *assert.CollectT) {
		var widgets testfixture.WidgetList
		var secrets corev1.SecretList
		require.NoError(t, f.Other.List(f.T.Context(), &widgets, client.InNamespace(f.Namespace)))
		require.NoError(t, f.Other.List(f.T.Context(), &secrets, client.InNamespace(f.Namespace)))
		for _, w := range widgets.Items {
			require.Nil(t, w.DeletionTimestamp, w.Name)
			require.NotEmpty(t, w.Status.Conditions, w.Name)
		}
		for _, s := range secrets.Items {
			referred := slices.ContainsFunc(widgets.Items, func(w Widget) bool { return w.Spec.Secret == s.Name })
			require.Equal(t, []bool{referred, !referred}, []bool{f.isHeld(&s), isFree(&s)}, s.Name)
		}
	})
}
