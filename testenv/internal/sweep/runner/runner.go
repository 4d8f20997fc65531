// Package runner runs an operator against an API server, waits until it is at
// rest, and takes snapshots of what it wrote. What happens in a run, and what
// that proves, is up to the sweep that uses it.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/crds"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
)

// Options are those that all sweeps have. faults.Options describes them.
type Options struct {
	Server                   testenv.Options
	Setup                    func(context.Context, *rest.Config) error
	ServeWebhooks            func(manager.Manager) error
	Ignore                   []string
	Mask                     func(*unstructured.Unstructured)
	Quiet, Patience, Timeout time.Duration
}

// Runner gives each run a server to itself.
type Runner struct {
	Options
	Servers *servers.Pool

	attach    func(*Run) error
	operators sync.WaitGroup
}

// New returns a runner with no server yet. If a server needs the default Setup,
// attach gives that run its operator.
func New(opts Options, attach func(*Run) error) *Runner {
	opts.Quiet = cmp.Or(opts.Quiet, 50*time.Millisecond)
	opts.Patience = cmp.Or(opts.Patience, 3*time.Second)
	opts.Timeout = cmp.Or(opts.Timeout, 2*time.Minute)
	if opts.Ignore == nil {
		opts.Ignore = []string{"events", "leases"}
	}
	return &Runner{Options: opts, Servers: &servers.Pool{Options: opts.Server}, attach: attach}
}

// Play calls play with a new run, and then removes what the run created. If that
// does not restore the server, the server is replaced. Calls may be concurrent.
func (rn *Runner) Play(ctx context.Context, play func(*Run) error) error {
	srv, err := rn.Servers.Take(ctx, rn.setUp)
	if err != nil {
		return err
	}
	r := newRun(ctx, rn, srv, rn.Quiet)
	// Deferred, since play may end this goroutine through t.FailNow.
	defer func() {
		err := r.close()
		if err == nil {
			err = r.objects.removeAll(ctx)
		}
		rn.Servers.Return(srv, err == nil)
	}()
	if err := r.objects.readRevision(ctx); err != nil {
		return err
	}
	return play(r)
}

// Reserve keeps a server from the runs until release is called.
func (rn *Runner) Reserve(ctx context.Context) (release func(), err error) {
	srv, err := rn.Servers.Take(ctx, rn.setUp)
	return func() { rn.Servers.Return(srv, true) }, err
}

func (rn *Runner) setUp(ctx context.Context, srv *servers.Server) error {
	ctx, cancel := context.WithTimeout(ctx, rn.Timeout)
	defer cancel()
	if rn.ServeWebhooks != nil {
		if err := rn.serveWebhooks(srv); err != nil {
			return fmt.Errorf("in Options.ServeWebhooks: %w", err)
		}
	}
	switch {
	case rn.Setup != nil:
		if err := rn.Setup(ctx, srv.Config()); err != nil {
			return fmt.Errorf("in Options.Setup: %w", err)
		}
	case rn.Server.CRDs == nil:
		if err := rn.runAlone(ctx, srv); err != nil {
			return err
		}
	}
	if rn.Server.Controllers != testenv.NoControllers {
		if err := srv.KeepDependents(ctx); err != nil {
			return err
		}
	}
	return crds.AwaitReady(ctx, srv.Config())
}

// serveWebhooks runs a manager with the operator's webhooks for as long as srv runs.
func (rn *Runner) serveWebhooks(srv *servers.Server) error {
	mgr, err := manager.New(srv.Config(), manager.Options{
		Scheme:        srv.Client().Scheme(),
		Metrics:       metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(srv.WebhookOptions()),
	})
	if err != nil {
		return err
	}
	if err := rn.ServeWebhooks(mgr); err != nil {
		return err
	}
	srv.Go(mgr.Start)
	return nil
}

// runAlone runs the operator until it is at rest, and keeps what it created.
func (rn *Runner) runAlone(ctx context.Context, srv *servers.Server) (err error) {
	r := newRun(ctx, rn, srv, max(rn.Quiet, activity.StartUp))
	defer func() { err = errors.Join(err, r.close()) }()
	if err := rn.attach(r); err != nil {
		return err
	}
	err = r.Step("default Setup", func(ctx context.Context) error { return r.Settle(ctx, nil) })
	return r.Report(err, "", nil)
}

// AwaitOperators waits for every call of an operator to return. A run does not,
// since an operator that is cut off may spend long on retries while it shuts down.
func (rn *Runner) AwaitOperators() error {
	done := make(chan struct{})
	go func() {
		rn.operators.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(rn.Timeout):
		return fmt.Errorf("the operator is still running %v after its context ended; it must return then", rn.Timeout)
	}
}
