package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/reconcilekit/reconcilekit/testenv"
)

//go:embed crd.yaml webhooks.yaml
var startManifests embed.FS

// measureStart gives each start a new process, as go test does. A second
// embedded server in one process would find its one-time work already done.
func measureStart(ctx context.Context, s settings) ([]line, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	results, err := alternate(ctx, []string{"embedded", "everything", "binaries"}, s.repeats, func(server string, _ bool) (float64, error) {
		cmd := exec.CommandContext(ctx, self, "-start-once", server)
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it stops its server
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return 0, fmt.Errorf("%s: %w", server, err)
		}
		return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	})
	if err != nil {
		return nil, err
	}
	return []line{
		{"Starting testenv", "time to the first reply, s", results[0], "envtest with binaries", results[2], atMostTimes(0.25)},
		{"", "with a CRD, webhooks and settled controllers, s", results[1], "envtest with binaries, empty", results[2], atMostTimes(0.15)},
	}, nil
}

// startOnce prints the seconds that it takes to start a server and get a reply.
func startOnce(ctx context.Context, server string, out io.Writer) (err error) {
	opts, ok := map[string]testenv.Options{
		"binaries":   {Controllers: testenv.NoControllers},
		"embedded":   {Embedded: true, Controllers: testenv.NoControllers},
		"everything": {Embedded: true, CRDs: testenv.FS(startManifests), Webhooks: testenv.FS(startManifests)},
	}[server]
	if !ok {
		return fmt.Errorf("there is no server %q; choose embedded, everything or binaries", server)
	}
	started := time.Now()
	srv, err := testenv.Start(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, srv.Stop()) }()
	if server == "binaries" && !srv.Real() {
		return errors.New("set KUBEBUILDER_ASSETS to a folder that holds kube-apiserver and etcd")
	}
	if err := srv.Settle(ctx); err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(srv.Config())
	if err != nil {
		return err
	}
	if _, err := core.Namespaces().List(ctx, metav1.ListOptions{}); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, time.Since(started).Seconds())
	return err
}
