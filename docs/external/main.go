// Command external is an operator for something outside the cluster: the users of a database server.
package main

import (
	"context"
	"embed"
	"io/fs"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

//go:embed crd.yaml
var crds embed.FS

// release is all that differs between the releases that add and remove a version.
type release struct {
	name    string
	crds    fs.FS
	version string // of the Go types
}

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), release{"v0.2.0", crds, "v1"}); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg *rest.Config, r release) error {
	if _, err := crdinstall.Install(ctx, cfg, r.crds, crdinstall.Options{Release: r.name, Migrate: true}); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme:     newScheme(r.version),
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)}, // each test may call run
	})
	if err != nil {
		return err
	}
	if err := setUp(mgr, &http.Client{Timeout: 30 * time.Second}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
