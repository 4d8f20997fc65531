package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// changeFlags are those of both changes and upgrade.
type changeFlags struct {
	*sweepFlags
	values, exemptions []string
	quiet              time.Duration
}

func newChangeFlags(verb string) *changeFlags {
	f := &changeFlags{sweepFlags: newSweepFlags(verb)}
	f.StringArrayVar(&f.values, "value", nil, "")
	f.StringArrayVar(&f.exemptions, "exempt", nil, "")
	f.DurationVar(&f.quiet, "quiet", 0, "")
	return f
}

func (f *changeFlags) read(args []string) (samples []client.Object, opts changes.Options, err error) {
	if err := f.parse(args); err != nil {
		return nil, opts, err
	}
	opts = changes.Options{
		Server: testenv.Options{CRDs: manifests(f.crds)}, Quiet: f.quiet, Patience: f.patience, Parallel: f.parallel,
		Values: map[string][]string{}, Progress: func(line string) { fmt.Fprintln(os.Stderr, line) },
	}
	for _, text := range f.values {
		field, value, ok := strings.Cut(text, "=")
		if !ok {
			return nil, opts, misuse(errors.New("a --value is not like spec.image=web:2"))
		}
		opts.Values[field] = append(opts.Values[field], value)
	}
	for _, text := range f.exemptions {
		e, err := parseExemption(text)
		if err != nil {
			return nil, opts, misuse(err)
		}
		opts.Exempt = append(opts.Exempt, e)
	}
	samples, err = faults.ReadSamples(f.samples...)
	return samples, opts, err
}

// fail ends a sweep that has not begun. Whoever asked for JSON gets that.
func (f *changeFlags) fail(ctx context.Context, err error) (int, error) {
	if f.format != "json" || errors.Is(err, pflag.ErrHelp) {
		return 0, err
	}
	return conclude(ctx, f.format, changes.Report{}, err, nil)
}

// parseExemption reads one like "kind=stale,object=deployments/web: the reason".
func parseExemption(text string) (e changes.Exemption, _ error) {
	var parts, kind string
	parts, e.Reason, _ = strings.Cut(text, ": ")
	for part := range strings.SplitSeq(parts, ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		into := map[string]*string{"kind": &kind, "field": &e.Field, "object": &e.Object, "path": &e.Path}[key]
		if into == nil || *into != "" || value == "" {
			return e, fmt.Errorf("the exemption %q is not like 'field=spec.paused: the reason'; it can have a kind, a field, an object and a path, once each", text)
		}
		*into = value
	}
	e.Kind, e.Reason = changes.Kind(kind), strings.TrimSpace(e.Reason)
	return e, nil
}

func sweepChanges(ctx context.Context, args []string) (int, error) {
	flags := newChangeFlags("changes")
	only, skip := flags.String("run", "", ""), flags.String("skip", "", "")
	maxChanges, maxTime := flags.Int("max-changes", 0, ""), flags.Duration("max-time", 0, "")
	list := flags.Bool("list", false, "")
	samples, opts, err := flags.read(args)
	if err != nil {
		return flags.fail(ctx, err)
	}
	opts.MaxChanges, opts.MaxTime = *maxChanges, *maxTime
	if opts.Skip, err = skipper(*only, *skip); err != nil {
		return flags.fail(ctx, err)
	}
	switch {
	case *list:
		names, report, err := changes.Plan(ctx, samples, opts)
		if err != nil {
			return flags.fail(ctx, err)
		}
		return 0, writePlan(os.Stdout, flags.format, names, report)
	case flags.NArg() == 0:
		return flags.fail(ctx, errNoProgram())
	}
	report, err := changes.Run(ctx, program(flags.Args()), samples, opts)
	before := args[:len(args)-flags.NArg()-1]
	return conclude(ctx, flags.format, report, err, func(f changes.Finding) []string {
		if f.Change == "" {
			return slices.Concat([]string{"changes"}, args)
		}
		// Of two such flags the last counts.
		return slices.Concat([]string{"changes"}, before, []string{"--run", "^" + regexp.QuoteMeta(f.Change) + "$", "--"}, flags.Args())
	})
}

func sweepUpgrade(ctx context.Context, args []string) (int, error) {
	flags := newChangeFlags("upgrade")
	oldCRDs := flags.StringArray("old-crd", nil, "")
	samples, opts, err := flags.read(args)
	if err != nil {
		return flags.fail(ctx, err)
	}
	programs := flags.Args()
	dash := slices.Index(programs, "--")
	if dash < 1 || dash == len(programs)-1 {
		return flags.fail(ctx, misuse(errors.New("two programs are needed; put -- before the old one, and again before the new one")))
	}
	upgrade := changes.Upgrade{Old: program(programs[:dash]), New: program(programs[dash+1:]), OldCRDs: manifests(*oldCRDs)}
	report, err := changes.RunUpgrade(ctx, upgrade, samples, opts)
	return conclude(ctx, flags.format, report, err, func(changes.Finding) []string { return slices.Concat([]string{"upgrade"}, args) })
}

func program(command []string) changes.Operator { return faults.Program(command[0], command[1:]...) }
