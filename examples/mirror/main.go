// Command mirror is an operator that copies a Secret into other namespaces, and
// keeps the copies current.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd rbac:roleName=mirror paths=./... output:crd:dir=config/crd output:rbac:dir=config/rbac

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/reconcilekit/reconcilekit/examples/mirror/controller"
)

func main() {
	var opts controller.Options
	flags := flag.NewFlagSet("mirror", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "path of a kubeconfig (default $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount)")
	flags.BoolVar(&opts.LeaderElect, "leader-elect", false, "reconcile only while holding a Lease in the Pod's or the kubeconfig's namespace")
	flags.StringVar(&opts.MetricsBindAddress, "metrics-bind-address", "0", "address of /metrics; 0 turns it off")
	flags.StringVar(&opts.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flags.Arg(0))
		flags.Usage()
		os.Exit(2)
	}

	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	ctx := signals.SetupSignalHandler()
	if err := run(ctx, *kubeconfig, opts); err != nil && ctx.Err() == nil {
		logger.Error(err, "The operator failed")
		os.Exit(1)
	}
}

func run(ctx context.Context, kubeconfig string, opts controller.Options) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	cfg, err := loader.ClientConfig()
	if err != nil {
		return fmt.Errorf("find a cluster through --kubeconfig or KUBECONFIG: %w", err)
	}
	cfg.QPS = -1 // the server's priority and fairness limits us instead
	if opts.LeaderElectionNamespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("find the operator's namespace: %w", err)
	}
	return controller.Run(ctx, cfg, opts)
}
