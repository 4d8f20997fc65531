package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func sweepFaults(ctx context.Context, args []string) (int, error) {
	flags := pflag.NewFlagSet("faults", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	var opts faults.Options
	crds := flags.StringArray("crd", nil, "")
	samples := flags.StringArray("sample", nil, "")
	edits := flags.StringArray("edit", nil, "")
	waived := flags.StringSlice("waive", nil, "")
	only, skip := flags.String("run", "", ""), flags.String("skip", "", "")
	format := flags.StringP("output", "o", "text", "")
	flags.DurationVar(&opts.Patience, "patience", 0, "")
	flags.IntVar(&opts.Parallel, "parallel", 0, "")
	flags.BoolVar(&opts.FailNoOpWrites, "fail-no-op-writes", false, "")
	if err := flags.Parse(args); err != nil {
		return 0, misuse(err)
	}
	switch {
	case flags.NArg() == 0:
		return 0, misuse(errors.New("no program is given; put it after --"))
	case flags.ArgsLenAtDash() != 0:
		return 0, misuse(fmt.Errorf("unexpected argument %q; put a flag before each path, and -- before the program", flags.Arg(0)))
	case len(*samples) == 0:
		return 0, misuse(errors.New("no --sample is given"))
	case *format != "text" && *format != "json":
		return 0, misuse(fmt.Errorf("the output %q is neither text nor json", *format))
	}
	var err error
	if opts.Skip, err = skipper(*only, *skip); err != nil {
		return 0, misuse(err)
	}
	if len(*crds) > 0 {
		opts.Server.CRDs = testenv.Paths(*crds...)
	}
	l, err := readLife(*samples, *edits)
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
	if *format == "json" {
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

// skipper leaves out the points whose names do not match only, or do match skip.
func skipper(only, skip string) (func(faults.Point) bool, error) {
	wanted, onlyErr := regexp.Compile(only)
	unwanted, skipErr := regexp.Compile(skip)
	return func(at faults.Point) bool {
		return !wanted.MatchString(at.String()) || (skip != "" && unwanted.MatchString(at.String()))
	}, errors.Join(onlyErr, skipErr)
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
