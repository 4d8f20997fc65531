package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// startBinaries runs the kube-apiserver and etcd in assets, with their files in dir.
func startBinaries(ctx context.Context, assets, dir string, undo *cleanup.Stack) (*rest.Config, func() error, error) {
	server, etcd := &envtest.APIServer{CertDir: filepath.Join(dir, "certs")}, &envtest.Etcd{DataDir: filepath.Join(dir, "data")}
	for _, program := range []struct {
		name string
		path *string
	}{{"kube-apiserver", &server.Path}, {"etcd", &etcd.Path}} {
		found, err := exec.LookPath(filepath.Join(assets, program.name))
		if err != nil {
			return nil, nil, fmt.Errorf("KUBEBUILDER_ASSETS has no usable %s; install it there, or unset the variable to use the embedded server: %w", program.name, err)
		}
		if *program.path, err = undo.Tether(dir, found); err != nil {
			return nil, nil, err
		}
	}
	if err := os.Mkdir(server.CertDir, 0o700); err != nil {
		return nil, nil, err
	}
	timeout := 2 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	env := &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: etcd},
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: timeout,
		ControlPlaneStopTimeout:  time.Minute,
	}
	server.Configure().
		// Without these two the server needs a default route.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		// Without this, an open watch holds the shutdown for a minute.
		Set("shutdown-send-retry-after", "true").
		// envtest's /24 runs out after 254 Services.
		Set("service-cluster-ip-range", "10.0.0.0/16")
	cfg, err := env.Start()
	if err = errors.Join(err, ctx.Err(), env.WebhookInstallOptions.Cleanup()); err != nil { // envtest makes a certificate that nothing uses
		return nil, nil, errors.Join(err, env.Stop())
	}
	return cfg, env.Stop, nil
}
