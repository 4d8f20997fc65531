package app

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
)

func TestTheFirstRowThatMatchesDecidesAReconcile(t *testing.T) {
	for why, tc := range map[string]struct {
		controls
		want step
	}{
		"somebody else's deletion":        {controls{deleting: true, cleanup: true, orphan: true}, stepNothing},
		"an orphan":                       {controls{deleting: true, finalizer: true, cleanup: true, orphan: true}, stepRelease},
		"a finalizer with no Cleanup":     {controls{deleting: true, finalizer: true}, stepRelease},
		"deletion beats pause and cancel": {controls{deleting: true, finalizer: true, cleanup: true, paused: true, canceled: true}, stepCleanup},
		"cancel beats pause":              {controls{paused: true, canceled: true}, stepCanceled},
		"a pause":                         {controls{paused: true}, stepPaused},
		"orphan waits for a deletion":     {controls{cleanup: true, orphan: true}, stepApply},
		"handed over, even if deleting":   {controls{unmanaged: true, handOver: true, deleting: true, finalizer: true, cleanup: true}, stepNothing},
		"never ours":                      {controls{unmanaged: true, cleanup: true, paused: true}, stepNothing},
		"left, with clean-up":             {controls{unmanaged: true, finalizer: true, cleanup: true, paused: true}, stepCleanup},
		"left as an orphan":               {controls{unmanaged: true, finalizer: true, cleanup: true, orphan: true}, stepRelease},
		"a panic is no reason to leave":   {controls{unmanaged: true, ownerUnknown: true, finalizer: true, cleanup: true}, stepFail},
	} {
		require.Equal(t, tc.want, tc.step(), why)
	}
}

func TestWhatStopsARunningHook(t *testing.T) {
	for why, tc := range map[string]struct {
		controls
		apply, cleanup error
	}{
		"a pause, or an orphan that stays": {controls{paused: true, orphan: true}, nil, nil},
		"a cancellation":                   {controls{canceled: true}, ErrCanceled, nil},
		"a deletion":                       {controls{deleting: true, canceled: true}, ErrDeleted, nil},
		"a deleted orphan":                 {controls{deleting: true, orphan: true}, ErrDeleted, ErrCanceled},
		"a hand-over":                      {controls{unmanaged: true, handOver: true}, ErrNotManaged, ErrNotManaged},
		"leaving with a clean-up":          {controls{unmanaged: true}, ErrNotManaged, nil},
		"a panic in Manages":               {controls{unmanaged: true, ownerUnknown: true, handOver: true}, nil, nil},
	} {
		apply, cleanup := tc.stopCauses()
		require.Equal(t, []error{tc.apply, tc.cleanup}, []error{apply, cleanup}, why)
	}
}

func TestWhichAnswersCountAsAChangeOfControl(t *testing.T) {
	now := time.Unix(1e9, 0)
	clock := clocktesting.NewFakePassiveClock(now)
	for _, c := range []controls{
		{unmanaged: true}, {orphan: true}, {canceled: true}, {paused: true}, {timeout: 1}, {panicked: errors.New("oops")},
		{timing: schedule.Object{Period: 1}}, {timing: schedule.Object{RunRequest: "a"}}, {timing: schedule.Object{Due: now.Add(1)}},
	} {
		require.True(t, c.changedFrom(controls{}, clock), "%+v", c)
		require.False(t, c.changedFrom(c, clock), "%+v", c)
	}
	old := controls{timing: schedule.Object{RunRequest: "a", Due: now.Add(-time.Hour)}}
	require.False(t, controls{finalizer: true, timing: schedule.Object{Due: now}}.changedFrom(old, clock))
}

func TestNoOtherFunctionSeesAnotherControllersObject(t *testing.T) {
	asked := 0
	count := func(*corev1.Pod) bool { asked++; return false }
	h := &Hooks[*corev1.Pod]{Manages: count, Paused: count, Canceled: count, Orphan: count}
	require.Equal(t, stepNothing, readControls(h, &corev1.Pod{}, LeaveHandOver, true).step())
	require.Equal(t, 1, asked)
}
