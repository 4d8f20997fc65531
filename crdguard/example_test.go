package crdguard_test

import (
	"context"
	"io/fs"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
)

func installAndGuard(ctx context.Context, mgr ctrl.Manager, manifests fs.FS) error {
	install := crdinstall.Options{Release: "v1.4.2"}
	set, err := crdinstall.Install(ctx, mgr.GetConfig(), manifests, install)
	if err != nil {
		return err
	}
	return crdguard.Add(mgr, set, install, crdguard.Options{Protect: true})
}

func Example() {
	ctx := ctrl.SetupSignalHandler()
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		panic(err)
	}
	if err := installAndGuard(ctx, mgr, os.DirFS("config/crd/bases")); err != nil {
		panic(err)
	}
	if err := mgr.Start(ctx); err != nil {
		panic(err)
	}
}
