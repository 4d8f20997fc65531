package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func sweepFaults(ctx context.Context, args []string) (int, error) {
	flags := newSweepFlags("faults")
	edits := flags.StringArray("edit", nil, "")
	waived := flags.StringSlice("waive", nil, "")
	only, skip := flags.String("run", "", ""), flags.String("skip", "", "")
	failNoOpWrites := flags.Bool("fail-no-op-writes", false, "")
	if err := flags.parse(args); err != nil {
		return 0, err
	}
	if flags.NArg() == 0 {
		return 0, errNoProgram()
	}
	skips, err := skipper(*only, *skip)
	if err != nil {
		return 0, err
	}
	opts := faults.Options{
		Server: testenv.Options{CRDs: manifests(flags.crds)}, Patience: flags.patience, Parallel: flags.parallel,
		Skip: func(at faults.Point) bool { return skips(at.String()) }, FailNoOpWrites: *failNoOpWrites,
	}
	l, err := readLife(flags.samples, *edits)
	if err != nil {
		return 0, err
	}

	results := faults.Run(ctx, func(c faults.Cluster) faults.Scenario {
		steps := l.steps(c)
		for i := range steps {
			for _, rule := range *waived {
				steps[i].Waive = append(steps[i].Waive, faults.Rule(rule))
			}
		}
		return faults.Scenario{Operator: lasting(flags.Args()), Steps: steps}
	}, opts, func(r faults.Result) {
		if ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "%s: %s\n", pointName(r.Point), r.Verdict)
		}
	})
	if ctx.Err() != nil {
		return 0, fmt.Errorf("%s: interrupted", faults.CouldNotTell)
	}
	write := writeText
	if flags.format == "json" {
		write = writeJSON
	}
	return exitFor(results.Verdict()), write(os.Stdout, results)
}

// lasting runs a program as a Deployment would, for which status 0 is an exit like
// any other. The sweep would take it for a finished Job, and play on without it.
func lasting(command []string) func(context.Context, *rest.Config) error {
	program := faults.Program(command[0], command[1:]...)
	return func(ctx context.Context, cfg *rest.Config) error {
		return cmp.Or(program(ctx, cfg), fmt.Errorf("%s: exit status 0, but it must keep running", command[0]))
	}
}

func exitFor(v faults.Verdict) int {
	switch v {
	case faults.Passed:
		return 0
	case faults.Failed:
		return exitFindings
	}
	return exitTrouble
}
