package testenv_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func testAFailedRunEndsTheWait(t *testing.T, server *testenv.Server) {
	absent := &corev1.ConfigMap{ObjectMeta: named("absent")}
	t.Run("parent", func(t *testing.T) {
		report := failure(t, time.Minute, func(tb testing.TB) {
			testenv.Run(tb, func(context.Context) error { return errors.New("no such kind") })()
			testenv.WaitFor(tb, server.Client(), absent, func(*corev1.ConfigMap) bool { return true })
		})
		require.Contains(t, report, "cannot meet the condition: testenv.Run: no such kind")
		t.Run("child", func(t *testing.T) {
			require.Contains(t, failure(t, time.Minute, func(tb testing.TB) {
				testenv.WaitGone(tb, server.Client(), &corev1.Service{ObjectMeta: named("kubernetes")})
			}), "cannot go away: testenv.Run: no such kind")
		})
	})
	require.Contains(t, failure(t, 50*time.Millisecond, func(tb testing.TB) {
		testenv.WaitFor(tb, server.Client(), absent, func(*corev1.ConfigMap) bool { return true })
	}), "in time", "other tests go on waiting")
}
