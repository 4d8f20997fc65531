package faults

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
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

// Program returns a [Scenario.Operator] that runs an executable, written in any
// language. KUBECONFIG names a file that leads to the run's server, and so does
// "$(KUBECONFIG)" in args. Several copies run at once, so turn off its fixed ports.
func Program(path string, args ...string) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, cfg *rest.Config) error { return runner.Program(ctx, cfg, path, args) }
}
