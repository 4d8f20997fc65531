package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// binary is a program of the control plane.
type binary struct {
	path   string
	output *os.File
}

// startBinaries runs the kube-apiserver and etcd in assets, with their files in dir.
func startBinaries(ctx context.Context, assets, dir string, undo *cleanup.Stack) (cfg *rest.Config, stop func() error, err error) {
	server, err := findBinary(filepath.Join(assets, "kube-apiserver"), dir, undo)
	if err != nil {
		return nil, nil, err
	}
	etcd, err := findBinary(filepath.Join(assets, "etcd"), dir, undo)
	if err != nil {
		return nil, nil, err
	}
	// Anyone can take a port between envtest's choice of it and the program's start, and envtest's own retries keep that port.
	portIsTaken := func(err error) bool { return strings.Contains(err.Error(), ": bind: ") }
	err = retry.OnError(retry.DefaultRetry, portIsTaken, func() error {
		files, err := os.MkdirTemp(dir, "") // envtest panics if it finds a certificate from before
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		env := newEnvironment(ctx, files, server, etcd)
		cfg, err = env.Start()
		if err = errors.Join(err, server.lastWords(err), etcd.lastWords(err), ctx.Err(), env.WebhookInstallOptions.Cleanup()); err != nil { // envtest makes a certificate that nothing uses
			return errors.Join(err, env.Stop())
		}
		stop = env.Stop
		return nil
	})
	return cfg, stop, err
}

func findBinary(path, dir string, undo *cleanup.Stack) (b binary, err error) {
	name := filepath.Base(path)
	if path, err = exec.LookPath(path); err != nil {
		return b, fmt.Errorf("KUBEBUILDER_ASSETS has no usable %s; install it there, or unset the variable to use the embedded server: %w", name, err)
	}
	if b.path, err = undo.Tether(dir, path); err != nil {
		return b, err
	}
	if b.output, err = os.Create(filepath.Join(dir, name+".log")); err == nil {
		undo.Push(b.output.Close)
	}
	return b, err
}

// lastWords returns the last line that the program printed, if envtest's error is about it.
func (b binary) lastWords(failure error) error {
	name := filepath.Base(b.path)
	if failure == nil || !strings.Contains(failure.Error(), "process "+name) {
		return nil
	}
	output, err := os.ReadFile(b.output.Name())
	text := strings.TrimSpace(string(output))
	if text == "" {
		return err
	}
	return fmt.Errorf("%s last printed: %s", name, text[strings.LastIndex(text, "\n")+1:])
}

func newEnvironment(ctx context.Context, dir string, server, etcd binary) *envtest.Environment {
	timeout := 2 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	env := &envtest.Environment{
		ControlPlane: envtest.ControlPlane{
			APIServer: &envtest.APIServer{Path: server.path, Err: server.output, CertDir: dir},
			Etcd:      &envtest.Etcd{Path: etcd.path, Err: etcd.output, DataDir: filepath.Join(dir, "data")},
		},
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: timeout,
		ControlPlaneStopTimeout:  time.Minute,
	}
	env.ControlPlane.APIServer.Configure().
		// Without these two the server needs a default route.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		// Without this, an open watch holds the shutdown for a minute.
		Set("shutdown-send-retry-after", "true").
		// envtest's /24 runs out after 254 Services.
		Set("service-cluster-ip-range", "10.0.0.0/16")
	return env
}
