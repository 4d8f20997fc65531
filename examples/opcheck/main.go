// Command opcheck gives programs in any language a test server. It is a thin
// layer over testenv.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const usage = `Usage:
  opcheck serve [FLAG]...                    print KUBECONFIG=<file>, and serve until interrupted
  opcheck serve [FLAG]... -- COMMAND ARG...  run a command against the server, and exit as it does

Flags:
  --crd PATH        a file or folder of CRDs to install; repeatable
  --no-controllers  only store objects, as envtest's server does

Bad usage, bad input and a server that does not start give the exit status 2.
`

const exitTrouble = 2

func main() {
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	code, err := run(ctx, os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(usage)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "opcheck:", err)
		code = exitTrouble
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string) (code int, err error) {
	if len(args) == 0 {
		return 0, misuse(errors.New("no command given"))
	}
	switch verb, args := args[0], args[1:]; verb {
	case "serve":
		return serve(ctx, args)
	case goExecVerb:
		return goExec(ctx, args)
	case "help", "--help", "-h":
		return 0, pflag.ErrHelp
	default:
		return 0, misuse(fmt.Errorf("unknown command %q", verb))
	}
}

func misuse(err error) error { return fmt.Errorf("%w; see opcheck --help", err) }
