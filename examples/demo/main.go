// Command demo starts an API server in process, and takes the mirror operator
// through the life of a Mirror. It needs no cluster and downloads nothing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/reconcilekit/reconcilekit/examples/mirror/controller"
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
	server, err := testenv.Start(ctx, testenv.Options{Embedded: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	_, _ = fmt.Fprintln(out, "ok  an API server runs in this process, at", server.Config().Host)

	cfg, counter := testenv.Count(server.Config())
	ctx, cancel := context.WithCancelCause(ctx)
	var operator sync.WaitGroup
	var operatorErr error
	operator.Go(func() {
		if err := controller.Run(ctx, cfg, controller.Options{}); ctx.Err() == nil {
			operatorErr = fmt.Errorf("the operator stopped: %w", err)
			cancel(operatorErr)
		}
	})
	defer func() {
		cancel(nil)
		operator.Wait()
		err = errors.Join(err, operatorErr)
	}()

	if err := play(ctx, out, server.Config(), counter); err != nil || !keep {
		return err
	}
	dir, err := os.MkdirTemp("", "demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(path, server.Kubeconfig(), 0o600); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "\nThe server and the operator run until you press Ctrl-C. For kubectl:\nexport KUBECONFIG=%s\n", path)
	<-ctx.Done()
	return nil
}
