package crdinstall_test

import (
	"context"
	"embed"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

//go:embed testdata/crd
var manifests embed.FS

func installCRDs(ctx context.Context, cfg *rest.Config) error {
	set, err := crdinstall.Load(manifests) // an embed.FS
	if err != nil {
		return err
	}
	installer, err := crdinstall.New(cfg, crdinstall.Options{Release: "v1.4.2"})
	if err != nil {
		return err
	}
	results, err := installer.Apply(ctx, set)
	for _, result := range results {
		fmt.Println(result.Name, result.Action)
	}
	return err
}

func Example() {
	ctx := context.Background()
	srv, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		panic(err)
	}
	if err := errors.Join(installCRDs(ctx, srv.Config()), installCRDs(ctx, srv.Config()), srv.Stop()); err != nil {
		panic(err)
	}
	// Output:
	// widgets.example.com created
	// widgets.example.com unchanged
}

func ExampleDataLossError() {
	var cfg *rest.Config // such as ctrl.GetConfigOrDie()
	err := installCRDs(context.Background(), cfg)
	if loss, ok := errors.AsType[*crdinstall.DataLossError](err); ok {
		for _, field := range loss.Fields {
			fmt.Printf("%d objects use %s, such as %s\n", field.Count, field.Path, field.Objects[0])
		}
	}
}

func ExampleInstaller_Exists() {
	var cfg *rest.Config // such as ctrl.GetConfigOrDie()
	installer, err := crdinstall.New(cfg, crdinstall.Options{})
	if err != nil {
		panic(err)
	}
	found, err := installer.Exists(context.Background(), schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"})
	switch {
	case err != nil:
		fmt.Println("cannot tell:", err)
	case found:
		fmt.Println("using cert-manager")
	default:
		fmt.Println("using a self-signed certificate")
	}
}

func ExampleInstall() {
	ctx := context.Background()
	srv, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		panic(err)
	}
	cfg := srv.Config()
	set, err := crdinstall.Install(ctx, cfg, manifests, crdinstall.Options{Release: "v1.4.2"})
	if err := errors.Join(err, srv.Stop()); err != nil {
		panic(err)
	}
	fmt.Println(set.Names())
	// Output: [widgets.example.com]
}
