package faults

import (
	"context"
	"net/http"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// Call makes do, a change to something outside the API server, a fault point
// like a write. The context must be, or derive from, the one that
// [Scenario.Operator] was given. While no sweep runs, Call only calls do.
func Call(ctx context.Context, name string, do func() error) error {
	return runner.Call(ctx, name, do)
}

// Transport is [Call] for each request to an outside service over HTTP. It sends
// through next, or through [http.DefaultTransport] if that is nil.
func Transport(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return runner.Transport(ctx, next)
}
