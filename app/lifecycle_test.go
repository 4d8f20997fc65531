package app

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheFirstRowThatMatchesDecidesAPass(t *testing.T) {
	for why, tc := range map[string]struct {
		situation
		want step
	}{
		"somebody else's deletion":        {situation{deleting: true, cleanup: true, orphan: true}, stepNothing},
		"an orphan":                       {situation{deleting: true, finalizer: true, cleanup: true, orphan: true}, stepRelease},
		"a finalizer with no Cleanup":     {situation{deleting: true, finalizer: true}, stepRelease},
		"deletion beats pause and cancel": {situation{deleting: true, finalizer: true, cleanup: true, paused: true, canceled: true}, stepCleanup},
		"cancel beats pause":              {situation{paused: true, canceled: true}, stepCanceled},
		"a pause":                         {situation{paused: true}, stepPaused},
		"orphan waits for a deletion":     {situation{cleanup: true, orphan: true}, stepApply},
	} {
		require.Equal(t, tc.want, tc.step(), why)
	}
}

func TestDelaysStayWithinTheirBounds(t *testing.T) {
	require.Equal(t, 10*time.Minute, backoff(1_000_000, 0))
	require.Equal(t, 10*time.Minute, backoff(64, 24*time.Hour))
	seen := map[time.Duration]bool{}
	for range 100 {
		d := jitter(time.Hour)
		require.True(t, time.Hour <= d && d <= 66*time.Minute, d)
		seen[d] = true
	}
	require.Greater(t, len(seen), 1)
}
