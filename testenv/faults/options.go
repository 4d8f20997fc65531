package faults

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Options configures [Sweep] and [Run].
type Options struct {
	// Setup prepares each server once, typically by installing CRDs. What it
	// makes is kept for all runs, and its requests are not swept. Unless
	// Server has CRDs, the default runs the operator until it is at rest, which
	// suits one that installs its own.
	Setup func(ctx context.Context, cfg *rest.Config) error
	// Skip leaves points out of the sweep. By default none is left out.
	Skip func(Point) bool
	// Ignore names the resources that get no faults and are not compared. Requests
	// for them are no sign of work. Nil means "events" and "leases".
	Ignore []string
	// Quiet is how long the operator must be silent before a check counts. Raise
	// it above any timer or slow outside call after which the operator could
	// still do harm. The sweep adds time for start-up, back-off and broken
	// watches. The default is 50 ms.
	Quiet time.Duration
	// Patience is how long the operator may stay silent, or only poll, while a step's
	// result is still wrong. Raise it above the longest RequeueAfter that the operator
	// needs to finish a step. The default is 3 s.
	Patience time.Duration
	// Timeout bounds one step by the wall clock, as a last resort. The default
	// is 2 minutes.
	Timeout time.Duration
	// Parallel is the number of runs at a time, each on its own server. The
	// default grows with the number of points, to 8, or to 4 with a real
	// kube-apiserver.
	Parallel int
	// Server gives each server its CRDs, controllers and the like. Its Scheme is
	// that of [Cluster.Client]. By default a server is empty.
	Server testenv.Options
	// ServeWebhooks adds the operator's admission and conversion webhooks to a
	// manager of their own, one for each server. That stands for a second replica:
	// it meets no faults, and answers while the operator is down. Server.Webhooks
	// names their configurations. By default none are served.
	ServeWebhooks func(manager.Manager) error
	// FailNoOpWrites fails an operator that sends a write that changes nothing
	// after a restart, or keeps sending one at rest. By default the first is a note.
	FailNoOpWrites bool
	// Mask may change each object before it is compared, as by removing a count of
	// retries. It is called concurrently. By default only what differs between the
	// two runs without faults is masked.
	Mask func(*unstructured.Unstructured)
}

func (o Options) validate() error {
	if o.Quiet < 0 || o.Patience < 0 || o.Timeout < 0 || o.Parallel < 0 {
		return errors.New("options Quiet, Patience, Timeout and Parallel must not be negative")
	}
	return nil
}
