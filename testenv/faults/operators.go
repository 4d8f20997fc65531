package faults

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/program"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
)

// Manager returns a [Scenario.Operator] that runs a controller-runtime manager,
// to which setUp adds the controllers. The manager opens no port, may reuse
// controller names, and gives Reconcile a context that suits [Call].
func Manager(scheme *runtime.Scheme, setUp func(context.Context, manager.Manager) error) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, cfg *rest.Config) error {
		mgr, err := manager.New(cfg, manager.Options{
			Scheme:      scheme,
			Metrics:     metricsserver.Options{BindAddress: "0"},
			Controller:  config.Controller{SkipNameValidation: new(true)},
			BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		})
		if err != nil {
			return fmt.Errorf("create the manager: %w", err)
		}
		if err := setUp(ctx, mgr); err != nil {
			return fmt.Errorf("set up the manager: %w", err)
		}
		return mgr.Start(ctx)
	}
}

// serveWebhooks runs a manager with the webhooks of setUp for as long as srv runs.
func serveWebhooks(srv *servers.Server, setUp func(manager.Manager) error) error {
	mgr, err := manager.New(srv.Config(), manager.Options{
		Scheme:        srv.Client().Scheme(),
		Metrics:       metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(srv.WebhookOptions()),
	})
	if err != nil {
		return err
	}
	if err := setUp(mgr); err != nil {
		return err
	}
	srv.Go(mgr.Start)
	return nil
}

// Program returns a [Scenario.Operator] that runs an executable, written in any
// language. A crash kills it, with the processes that it started. So does the end
// of the test on Unix, even by a panic or a time-out. A failure shows the end of
// its output.
//
// The program gets the test's environment, with a HOME of its own and KUBECONFIG
// naming a file that leads to the run's server. In args, "$(KUBECONFIG)" stands
// for that file. Several copies run at once, so turn off its fixed ports.
func Program(path string, args ...string) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, cfg *rest.Config) error {
		prog := &program.Program{Path: path, Args: args, OnRequest: func() {}}
		if p, ok := ctx.Value(processKey{}).(*process); ok {
			// However long a program takes to start, it is not at rest meanwhile.
			started, err := p.takeOff()
			if err != nil {
				return err
			}
			defer started()
			prog.OnRequest = sync.OnceFunc(func() {
				p.run.activity.Observe(activity.StartUp)
				started()
			})
			p.program.Store(prog)
		}
		return prog.Run(ctx, cfg)
	}
}
