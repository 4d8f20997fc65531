package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reconcilekit/reconcilekit/internal/retry"
)

func TestAttemptsGoOnAtTheCapAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure, always := errors.New("failure"), func(error) bool { return true }
		backoff := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 3 * time.Second, Steps: 5}
		var at []time.Duration
		start := time.Now()
		err := retry.OnError(t.Context(), backoff, always, func() error { at = append(at, time.Since(start)/time.Second); return failure })
		require.Equal(t, failure, err)
		require.Equal(t, []time.Duration{0, 1, 3, 6, 9}, at)

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		err = retry.OnError(ctx, backoff, always, func() error { return failure })
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, failure)
	})
}
