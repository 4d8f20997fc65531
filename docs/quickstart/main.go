// Command quickstart is a whole operator: it keeps a directory on its own disk
// for each Folder, where a real one would keep a bucket or a database.
package main

import (
	"context"
	"embed"
	"errors"
	"log"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/crdinstall"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg *rest.Config) error {
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Scheme: newScheme(), Metrics: server.Options{BindAddress: "0"}})
	if err := errors.Join(err, installCRDs(ctx, cfg)); err != nil {
		return err
	}
	path := func(f *Folder) string { return filepath.Join(os.TempDir(), string(f.UID)) }
	folders, err := app.New(mgr, app.Hooks[*Folder]{
		Apply: func(ctx context.Context, f *Folder) (app.Result, error) {
			f.Status.Path = path(f)
			return app.Result{}, os.MkdirAll(path(f), 0o700)
		},
		Cleanup: func(ctx context.Context, f *Folder) (app.Result, error) {
			return app.Result{}, os.RemoveAll(path(f))
		},
	}, app.Options{Finalizer: "example.com/folder"})
	if err != nil {
		return err
	}
	if err := folders.Builder().Complete(folders); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

//go:embed crd.yaml
var manifests embed.FS

func installCRDs(ctx context.Context, cfg *rest.Config) error {
	crds, err := crdinstall.Load(manifests)
	if err != nil {
		return err
	}
	installer, err := crdinstall.New(cfg, crdinstall.Options{Release: "v0.1.0"})
	if err != nil {
		return err
	}
	_, err = installer.Apply(ctx, crds)
	return err
}
