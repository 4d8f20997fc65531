package app

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/status"
)

func TestACopyIsStaleUntilItShowsWhatTheServerHasShown(t *testing.T) {
	var f freshness
	f.wrote("10", nil)
	require.True(t, f.stale("9", true))
	require.False(t, f.stale("10", true) || f.inDoubt())

	f.removedFinalizer()
	require.True(t, f.stale("10", true))
	require.False(t, f.stale("11", false) || f.stale("12", true))

	f.wrote("", errors.New("lost reply"))
	require.True(t, f.inDoubt() && f.stale("9", true))
	f.wrote("", status.ErrGone)
	require.True(t, f.stale("99", true))

	f.readLive("5") // it was restored
	require.False(t, f.stale("5", true) || f.inDoubt())
}

func TestABanEndsOrPreventsOnlyTheHookThatItNames(t *testing.T) {
	var i interrupts
	ctx, cancel := context.WithCancelCause(t.Context())
	require.True(t, i.start(runningHook{"a", hookCleanup, cancel}))
	i.set(leftCache("b"))
	i.set(ban{uid: "a", apply: ErrCanceled})
	require.NoError(t, ctx.Err())
	i.set(leftCache("a"))
	require.Equal(t, ErrDeleted, context.Cause(ctx))
	i.finish()

	require.False(t, i.start(runningHook{"a", hookCleanup, cancel}))
	_, left := i.allowCleanupOutsideCache()
	require.True(t, left && i.start(runningHook{"a", hookCleanup, cancel}))
	require.False(t, i.start(runningHook{"a", hookApply, cancel}))
}
