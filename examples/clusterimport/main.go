// Command clusterimport is an operator that checks the import credentials of
// each ManagedCluster, and publishes how to reach it.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd rbac:roleName=clusterimport paths=./... output:crd:dir=config/crd output:rbac:dir=config/rbac

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/controller"
)

func main() {
	var flags app.Flags
	flags.Bind(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	klog.SetSlogLogger(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	ctrl.SetLogger(klog.Background())

	cfg, err := flags.Config()
	if err == nil {
		err = controller.Run(ctrl.SetupSignalHandler(), cfg, flags)
	}
	// A signal that interrupts the start is no failure. A shutdown that times out is.
	if err != nil && !errors.Is(err, context.Canceled) {
		ctrl.Log.Error(err, "The operator failed")
		os.Exit(1)
	}
}
