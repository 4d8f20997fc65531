// Command quickstart is a whole operator: it runs a web server for each Site.
package main

import (
	"context"
	"embed"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/crdinstall"
)

//go:embed crd.yaml
var crds embed.FS

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg *rest.Config) error {
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme:     newScheme(),
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)}, // each test may call run
	})
	if err != nil {
		return err
	}
	if _, err := crdinstall.Install(ctx, cfg, crds, crdinstall.Options{Release: "v0.1.0"}); err != nil {
		return err
	}
	if err := setUp(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func setUp(_ context.Context, mgr ctrl.Manager) error {
	kids, err := children.New(mgr, &Site{}, children.Options{
		Domain: "example.com",
		Kinds:  []client.Object{&appsv1.Deployment{}, &corev1.Service{}},
	})
	if err != nil {
		return err
	}
	sites, err := app.New(mgr, app.Hooks[*Site]{
		Apply: func(ctx context.Context, site *Site) (app.Result, error) {
			return app.ResultOf(kids.Apply(ctx, site, []children.Child{{Object: deployment(site)}, {Object: service(site)}}))
		},
	}, app.Options{})
	if err != nil {
		return err
	}
	return sites.Builder().WatchesRawSource(kids.Source()).Complete(sites)
}
