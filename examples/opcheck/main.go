// Command opcheck gives programs in any language a test server, and sweeps them
// with faults, changes of a spec, or an upgrade. It is a thin layer over testenv.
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
  opcheck faults --sample PATH [FLAG]... -- PROGRAM ARG...
                                             create and delete the samples, once for each fault
  opcheck changes --sample PATH [FLAG]... -- PROGRAM ARG...
                                             set, change, remove and swap each field of the samples
  opcheck upgrade --sample PATH [FLAG]... -- OLD ARG... -- NEW ARG...
                                             have a new release take over the samples from an old one

Flags of all:
  --crd PATH           a file or folder of CRDs to install; repeatable

Flags of serve:
  --no-controllers     only store objects, as envtest's server does

Flags of faults, changes and upgrade:
  --sample PATH        a file or folder of objects; repeatable
  --patience DURATION  how long the program may be silent before a wrong result counts (default 3s)
  --parallel N         how many copies of the program run at once (default up to 8)
  -o, --output FORMAT  text or json (default text)

Flags of faults and changes:
  --run REGEXP         play only the points or changes whose names match
  --skip REGEXP        leave out those whose names match

Flags of faults:
  --edit PATH          objects to merge into the samples before the deletion; repeatable
  --waive RULE         drop same-end, comes-to-rest, idle-restart or no-replacement; repeatable
  --fail-no-op-writes  fail a write that changes nothing after a restart, which is otherwise a note

Flags of changes and upgrade:
  --value FIELD=VALUE  a value to try, such as spec.image=web:2; repeatable
  --exempt 'PART,...: REASON'
                       accept what matches each of kind=, field=, object= and path=; repeatable
  --quiet DURATION     how long the program must be silent to be at rest (default 500ms)

Flags of changes:
  --list               print the names of the changes, and play none; needs no program
  --max-changes N      play at most so many, the same ones each time
  --max-time DURATION  play at most two for each second, and start none after that time

Flags of upgrade:
  --old-crd PATH       the CRDs of the old release (default those of --crd); repeatable

A sweep exits with 0 for no finding, 1 for some, and 2 if it could not tell. Bad usage,
bad input and a server that does not start also give 2.
`

const exitFindings, exitTrouble = 1, 2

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
	case "faults":
		return sweepFaults(ctx, args)
	case "changes":
		return sweepChanges(ctx, args)
	case "upgrade":
		return sweepUpgrade(ctx, args)
	case goExecVerb:
		return goExec(ctx, args)
	case "help", "--help", "-h":
		return 0, pflag.ErrHelp
	default:
		return 0, misuse(fmt.Errorf("unknown command %q", verb))
	}
}

func misuse(err error) error { return fmt.Errorf("%w; see opcheck --help", err) }
