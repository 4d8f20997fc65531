package app

import (
	"testing"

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
		"absent beats all":                {situation{absent: true, stale: true, deleting: true, finalizer: true}, stepForget},
		"a stale copy gets no Cleanup":    {situation{stale: true, looping: true, deleting: true, finalizer: true, cleanup: true}, stepWaitForCache},
		"a loop":                          {situation{looping: true, paused: true}, stepSlowDown},
		"handed over, even if deleting":   {situation{unmanaged: true, handOver: true, deleting: true, finalizer: true, cleanup: true}, stepNothing},
		"never ours":                      {situation{unmanaged: true, cleanup: true, paused: true}, stepNothing},
		"left, with clean-up":             {situation{unmanaged: true, finalizer: true, cleanup: true, paused: true}, stepCleanup},
		"left as an orphan":               {situation{unmanaged: true, finalizer: true, cleanup: true, orphan: true}, stepRelease},
		"a pause beats an invalid spec":   {situation{paused: true, invalid: true}, stepPaused},
		"an invalid spec beats Due":       {situation{invalid: true, notDue: true}, stepStall},
		"not due":                         {situation{notDue: true}, stepPostpone},
	} {
		require.Equal(t, tc.want, tc.step(), why)
	}
}
