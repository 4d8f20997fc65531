// Package retry is client-go's retry.OnError for calls that end with a context.
package retry

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/wait"
)

// OnError calls try until it succeeds, fails with an error that is not
// retriable, or has been called backoff.Steps times. It returns the last error.
// Reaching backoff.Cap does not end the attempts, as it does in client-go.
func OnError(ctx context.Context, backoff wait.Backoff, retriable func(error) bool, try func() error) error {
	var last error
	attempts := 0
	ended := backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		attempts++
		last = try()
		return last == nil || attempts >= backoff.Steps || !retriable(last), nil
	})
	if ended != nil && last != nil {
		return fmt.Errorf("%w; the last attempt: %w", ended, last)
	}
	if ended != nil {
		return ended
	}
	return last
}
