// Command demo starts an API server in process, and takes the eventbus and
// mirror operators through the life of an object. It needs no cluster and downloads nothing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/reconcilekit/reconcilekit/app"
	busapi "github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	eventbus "github.com/reconcilekit/reconcilekit/examples/eventbus/controller"
	mirrorapi "github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	mirror "github.com/reconcilekit/reconcilekit/examples/mirror/controller"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func main() {
	flags := flag.NewFlagSet("demo", flag.ExitOnError)
	keep := flags.Bool("keep", false, "stay up afterwards, and print a KUBECONFIG")
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flags.Arg(0))
		flags.Usage()
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	if err := run(signals.SetupSignalHandler(), os.Stdout, *keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, keep bool) (err error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, busapi.AddToScheme, mirrorapi.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	server, err := testenv.Start(ctx, testenv.Options{Embedded: true, Scheme: scheme})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	_, _ = fmt.Fprintln(out, "ok  an API server runs in this process, at", server.Config().Host)

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cfg, counter := testenv.Count(server.Config())
	buses := &operator{fail: fail, run: func(ctx context.Context) error { return eventbus.Run(ctx, cfg, app.Flags{}) }}
	mirrors := &operator{fail: fail, run: func(ctx context.Context) error { return mirror.Run(ctx, cfg, app.Flags{}) }}
	defer func() { err = errors.Join(err, buses.stop(), mirrors.stop()) }()

	buses.start(ctx)
	if err := play(ctx, out, "The eventbus operator owns a workload:", busStory(server.Client(), buses, counter)); err != nil {
		return err
	}
	if err := play(ctx, out, "The mirror operator copies a Secret to other namespaces:", mirrorStory(server.Client(), mirrors)); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(out, "\nThe operator's writes to the Mirror:")
	for _, r := range counter.Requests().For("mirrors").Writes() {
		_, _ = fmt.Fprintln(out, "   ", r)
	}
	if !keep {
		return nil
	}
	return serve(ctx, out, server)
}

// serve offers the server to kubectl until ctx ends.
func serve(ctx context.Context, out io.Writer, server *testenv.Server) (err error) {
	dir, err := os.MkdirTemp("", "demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(path, server.Kubeconfig(), 0o600); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "\nThe server and both operators run until you press Ctrl-C. For kubectl:\nexport KUBECONFIG=%s\n", path)
	<-ctx.Done()
	return nil
}
