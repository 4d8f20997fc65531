package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// sweepFlags are those that all sweeps have.
type sweepFlags struct {
	*pflag.FlagSet
	crds, samples []string
	format        string
	patience      time.Duration
	parallel      int
}

func newSweepFlags(verb string) *sweepFlags {
	f := &sweepFlags{FlagSet: pflag.NewFlagSet(verb, pflag.ContinueOnError)}
	f.SetOutput(io.Discard)
	f.StringArrayVar(&f.crds, "crd", nil, "")
	f.StringArrayVar(&f.samples, "sample", nil, "")
	f.StringVarP(&f.format, "output", "o", "text", "")
	f.DurationVar(&f.patience, "patience", 0, "")
	f.IntVar(&f.parallel, "parallel", 0, "")
	return f
}

// parse leaves what follows the first -- in Args.
func (f *sweepFlags) parse(args []string) error {
	if err := f.Parse(args); err != nil {
		return misuse(err)
	}
	switch {
	case f.NArg() > 0 && f.ArgsLenAtDash() != 0:
		return misuse(fmt.Errorf("unexpected argument %q; put a flag before each path, and -- before the program", f.Arg(0)))
	case len(f.samples) == 0:
		return misuse(errors.New("no --sample is given"))
	case f.format != "text" && f.format != "json":
		return misuse(fmt.Errorf("the output %q is neither text nor json", f.format))
	}
	return nil
}

func errNoProgram() error { return misuse(errors.New("no program is given; put it after --")) }

// manifests returns nil for no path.
func manifests(paths []string) *testenv.Manifests {
	if len(paths) == 0 {
		return nil
	}
	return testenv.Paths(paths...)
}

// skipper leaves out the names that do not match only, or do match skip.
func skipper(only, skip string) (func(name string) bool, error) {
	wanted, onlyErr := regexp.Compile(only)
	unwanted, skipErr := regexp.Compile(skip)
	if err := errors.Join(onlyErr, skipErr); err != nil {
		return nil, misuse(err)
	}
	return func(name string) bool { return !wanted.MatchString(name) || (skip != "" && unwanted.MatchString(name)) }, nil
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder
}
