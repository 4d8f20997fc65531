package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

const usage = `Usage:
  crdctl apply  -f PATH...  install or upgrade CRDs, and wait until they are served
  crdctl check  -f PATH...  compare the cluster's CRDs with the manifests
  crdctl delete -f PATH...  delete CRDs that have no instances
  crdctl guard  -f PATH...  keep CRDs as in the manifests, until interrupted
  crdctl exists GROUP/VERSION [KIND]

Exit status: 0 done or yes; 1 refused, drifted or no; 2 bad usage, bad input or cannot tell.
`

// invocation is a parsed command line.
type invocation struct {
	command    string
	args       []string
	paths      []string
	kubeconfig string
	context    string
	output     string
	timeout    time.Duration
	install    crdinstall.Options

	protect, leaderElect                   bool
	leaseNamespace, metricsAddr, probeAddr string
}

func (inv *invocation) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("crdctl", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	f.StringArrayVarP(&inv.paths, "filename", "f", nil, "a file or folder of manifests, or - for standard input; repeatable")
	f.StringVar(&inv.install.Release, "release", "", "the manifests' semantic version; a CRD of a higher one is left alone")
	f.BoolVar(&inv.install.Downgrade, "downgrade", false, "apply: overwrite a CRD of a higher release, or go back to a replaced manifest")
	f.BoolVar(&inv.install.DryRun, "dry-run", false, "apply, delete: report the plan and write nothing; guard: only observe")
	f.BoolVar(&inv.install.Migrate, "migrate", false, "apply: rewrite the objects if a stored version is dropped")
	f.BoolVar(&inv.install.Force, "force", false, "apply, delete: go on even if stored data is lost")
	f.BoolVar(&inv.install.AllowLossyVersions, "allow-lossy-versions", false, "apply, guard: add a field even if a served version would erase it")
	f.BoolVar(&inv.protect, "protect", false, "guard: keep an admission policy that denies deleting the CRDs")
	f.DurationVar(&inv.timeout, "timeout", 5*time.Minute, "give up after this long, or never if 0; guard stops after it only if it is given")
	f.StringVarP(&inv.output, "output", "o", "text", "text, or json for one object a line")
	f.StringVar(&inv.kubeconfig, "kubeconfig", "", "default: $KUBECONFIG, ~/.kube/config, then the Pod's service account")
	f.StringVar(&inv.context, "context", "", "the kubeconfig context")
	f.BoolVar(&inv.leaderElect, "leader-elect", false, "guard: let only one replica write")
	f.StringVar(&inv.leaseNamespace, "leader-election-namespace", "", "guard: where the Lease is; default: the Pod's namespace")
	f.StringVar(&inv.metricsAddr, "metrics-bind-address", "0", "guard: where to serve metrics, or 0 for nowhere")
	f.StringVar(&inv.probeAddr, "health-probe-bind-address", "0", "guard: where to serve /healthz and /readyz, or 0 for nowhere")
	return f
}

func help() string { return usage + "\nFlags:\n" + new(invocation).flags().FlagUsages() }

// ownFlags returns the flags that a command takes besides the general ones.
func ownFlags(command string) (names []string, known bool) {
	names, known = map[string][]string{
		"apply":  {"filename", "release", "allow-lossy-versions", "dry-run", "downgrade", "migrate", "force"},
		"check":  {"filename", "release"},
		"delete": {"filename", "dry-run", "force"},
		"guard": {"filename", "release", "allow-lossy-versions", "dry-run", "protect", "leader-elect",
			"leader-election-namespace", "metrics-bind-address", "health-probe-bind-address"},
		"exists": nil,
	}[command]
	return names, known
}

func parseArgs(args []string) (*invocation, error) {
	inv := &invocation{}
	f := inv.flags()
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	if f.NArg() == 0 {
		return nil, errors.New("no command given")
	}
	inv.command, inv.args = f.Arg(0), f.Args()[1:]
	if inv.command == "help" {
		return nil, pflag.ErrHelp
	}
	allowed, known := ownFlags(inv.command)
	if !known {
		return nil, fmt.Errorf("unknown command %q", inv.command)
	}
	allowed = append(allowed, "timeout", "output", "kubeconfig", "context")
	var err error
	f.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(allowed, flag.Name) {
			err = fmt.Errorf("%s does not take --%s", inv.command, flag.Name)
		}
	})
	if inv.command == "guard" && !f.Changed("timeout") {
		inv.timeout = 0
	}
	switch {
	case err != nil:
		return nil, err
	case inv.output != "text" && inv.output != "json":
		return nil, fmt.Errorf("-o is %q; use text or json", inv.output)
	case inv.timeout < 0:
		return nil, errors.New("--timeout is negative")
	case inv.command == "exists":
		if len(inv.args) < 1 || len(inv.args) > 2 {
			return nil, errors.New("exists takes GROUP/VERSION, and optionally KIND")
		}
	case len(inv.args) > 0:
		return nil, fmt.Errorf("unexpected argument %q; put -f before each path", inv.args[0])
	case len(inv.paths) == 0:
		return nil, fmt.Errorf("%s needs -f PATH", inv.command)
	}
	return inv, nil
}
