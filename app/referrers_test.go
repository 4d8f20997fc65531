package app_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func TestAHookThatAsksForReferrersFollowsThemWithNoRequestAndLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Refs: refTo(testfixture.GroupVersion().WithKind("Widget").GroupKind()), Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		referrers, err := f.app.Referrers(ctx, w)
		w.Status.ID = ""
		for _, ref := range referrers {
			w.Status.ID += ref.Name
		}
		return app.Result{}, err
	}}, app.Options{Finalizer: ours, RefKinds: []app.RefKind{{Object: &Widget{}}}})
	f.refer("w", "w")
	f.await(isReady)
	f.Counter.Reset()
	f.refer("b", "w")
	f.refer("a", "w")
	f.await(hasID("ab"))
	f.Patch("a", `{"spec":{"secret":"b"}}`)
	f.await(hasID("b"))
	f.Delete("b")
	f.await(hasID(""))
	for _, r := range f.Counter.Requests().Reads() {
		require.NotEmpty(t, r.Namespace, "Referrers lists all namespaces")
	}

	f.Delete("a")
	f.Delete("w")
	f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Indexed(f.app)+app.Records(f.app)) })
	_, err := f.app.Referrers(t.Context(), &corev1.Secret{})
	require.ErrorContains(t, err, "Secret is not in Options.RefKinds")
}

func TestTheReferrersOfADeletedObjectIncludeThoseOfOtherShards(t *testing.T) {
	f := newFixture(t)
	f.refer("w", "s", "shard", "b")
	f.shard("a").start(holding(), f.holdOptions())
	secret := secretIn(f.Namespace, "s")
	referrers, err := f.app.Referrers(t.Context(), secret)
	require.NoError(t, err)
	require.Empty(t, referrers)

	secret.DeletionTimestamp = new(metav1.Now())
	referrers, err = f.app.Referrers(t.Context(), secret)
	require.NoError(t, err)
	require.Equal(t, []handler.Ref{{Kind: testfixture.GroupVersion().WithKind("Widget").GroupKind(), Namespace: f.Namespace, Name: "w"}}, referrers)
}

func TestTheNamespaceInAReferenceToAClusterScopedKindIsIgnored(t *testing.T) {
	f := newFixture(t)
	f.start(hooks{Refs: refTo(schema.GroupKind{Kind: "Namespace"}), Apply: succeed}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Namespace{}}}})
	f.refer("w", f.Namespace)
	f.await(isReady)
	referrers, err := f.app.Referrers(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
	require.NoError(t, err)
	require.Len(t, referrers, 1)
}
