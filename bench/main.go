// Command bench measures reconcilekit beside its peers, and prints a Markdown
// table. docs/benchmarks.md gives the method of each row.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	log.SetFlags(log.Ltime)
	s, err := parseSettings(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	// A peer that logs each conflict must not pay for the terminal.
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if s.startOnce != "" {
		err = startOnce(ctx, s.startOnce, os.Stdout)
	} else {
		err = profiled(s, func() error { return run(ctx, s, os.Stdout) })
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run prints what it could measure, even if a row fails. A missed target is a
// result, not an error.
func run(ctx context.Context, s settings, out io.Writer) error {
	var lines []line
	var errs []error
	for _, r := range s.rows {
		started := time.Now()
		log.Printf("%s: measuring", r.name)
		measured, err := r.measure(ctx, s)
		lines = append(lines, measured...)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.name, err))
		}
		if ctx.Err() != nil {
			break
		}
		log.Printf("%s: took %s", r.name, time.Since(started).Round(time.Second))
	}
	_, err := fmt.Fprintf(out, "%s, %s/%s, %d cores. Each figure is a median, with the least and the greatest in brackets.\n\n%s",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), table(lines))
	return errors.Join(append(errs, err)...)
}

func profiled(s settings, f func() error) (err error) {
	if s.cpuProfile == "" {
		return f()
	}
	file, err := os.Create(s.cpuProfile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return f()
}
