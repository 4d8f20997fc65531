package testenv

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startBinaries runs the kube-apiserver and etcd in dir.
func startBinaries(ctx context.Context, dir string) (*rest.Config, func() error, error) {
	for _, name := range []string{"kube-apiserver", "etcd"} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return nil, nil, fmt.Errorf("KUBEBUILDER_ASSETS has no usable %s; install it there, or unset the variable to use the embedded server: %w", name, err)
		}
	}
	timeout := 2 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: timeout,
		ControlPlaneStopTimeout:  time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().
		// Without these two the server needs a default route.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		// Without this, an open watch holds the shutdown for a minute.
		Set("shutdown-send-retry-after", "true").
		// envtest's /24 runs out after 254 Services.
		Set("service-cluster-ip-range", "10.0.0.0/16")
	cfg, err := env.Start()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, nil, errors.Join(err, env.Stop())
	}
	return cfg, env.Stop, nil
}
