package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

const (
	exitDone    = 0 // or yes
	exitRefused = 1 // or drifted, or no
	exitTrouble = 2 // bad usage, bad input, or cannot tell
)

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out := &printer{stdout: stdout, stderr: stderr}
	inv, err := parseArgs(args)
	if errors.Is(err, pflag.ErrHelp) {
		out.text(help())
		return exitDone
	}
	if err != nil {
		out.note("%v; see crdctl --help", err)
		return exitTrouble
	}
	out.json, out.dryRun = inv.output == "json", inv.install.DryRun
	code, err := inv.execute(ctx, stdin, out)
	if err = errors.Join(err, out.err); err != nil {
		out.note("%v", err)
		return exitTrouble
	}
	return code
}

func (inv *invocation) execute(ctx context.Context, stdin io.Reader, out *printer) (int, error) {
	var set *crdinstall.Set
	if inv.command != "exists" {
		var err error
		if set, err = load(inv.paths, stdin); err != nil {
			return 0, err
		}
		out.skipped(set.Skipped())
	}
	cfg, err := inv.config()
	if err != nil {
		return 0, err
	}
	if inv.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, inv.timeout)
		defer cancel()
	}
	if inv.command == "guard" {
		return exitDone, inv.guard(ctx, cfg, set, out)
	}

	opts := inv.install
	opts.Progress = out.result
	opts.WaitTimeout = math.MaxInt64 // --timeout is the only limit
	installer, err := crdinstall.New(cfg, opts)
	if err != nil {
		return 0, err
	}
	switch inv.command {
	case "apply":
		return exitCode(installer.Apply(ctx, set))
	case "delete":
		return exitCode(installer.Delete(ctx, set))
	case "check":
		return check(ctx, installer, set, out)
	default:
		return exists(ctx, installer, inv.args, out)
	}
}

func load(paths []string, stdin io.Reader) (*crdinstall.Set, error) {
	files := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == "-" })
	if len(files) == len(paths) {
		return crdinstall.LoadPaths(files...)
	}
	piped, err := crdinstall.LoadReader("standard input", stdin)
	if err != nil || len(files) == 0 {
		return piped, err
	}
	onDisk, err := crdinstall.LoadPaths(files...)
	if err != nil {
		return nil, err
	}
	return crdinstall.Merge(piped, onDisk)
}

func (inv *invocation) config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = inv.kubeconfig
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: inv.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig or set KUBECONFIG")
	}
	return cfg, err
}

// exitCode is that of the worst result. Their errors have been printed.
func exitCode(results []crdinstall.Result, err error) (int, error) {
	if len(results) == 0 {
		return exitTrouble, err
	}
	code := exitDone
	for _, r := range results {
		switch {
		case r.Err == nil:
		case refused(r.Err):
			code = max(code, exitRefused)
		default:
			code = exitTrouble
		}
	}
	return code, nil
}

func refused(err error) bool {
	_, loss := errors.AsType[*crdinstall.DataLossError](err)
	// Only the text tells an admission policy's verdict from a lack of rights.
	denied := (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)) && strings.Contains(err.Error(), " denied ")
	return loss || denied || slices.ContainsFunc([]error{
		crdinstall.ErrStoredVersion, crdinstall.ErrUninspectable, crdinstall.ErrNameConflict,
		crdinstall.ErrHasInstances, crdinstall.ErrTerminating, crdinstall.ErrUnwritable,
		crdinstall.ErrLossyVersion, crdinstall.ErrNotUpgraded, crdinstall.ErrForbidden,
	}, func(target error) bool { return errors.Is(err, target) })
}

func check(ctx context.Context, installer *crdinstall.Installer, set *crdinstall.Set, out *printer) (int, error) {
	skews, err := installer.Check(ctx, set)
	code := exitDone
	for _, skew := range skews {
		out.line(line{Name: skew.Name, Status: string(skew.State), Release: skew.Release, Changes: skew.Changes})
		if skew.State != crdinstall.InSync {
			code = exitRefused
		}
	}
	return code, err
}

func exists(ctx context.Context, installer *crdinstall.Installer, args []string, out *printer) (int, error) {
	gv, err := schema.ParseGroupVersion(args[0])
	if err != nil || gv.Group == "" && gv.Version != "v1" {
		return 0, fmt.Errorf("%q is not GROUP/VERSION, such as cert-manager.io/v1", args[0])
	}
	gvk := gv.WithKind("")
	if len(args) > 1 {
		gvk.Kind = args[1]
	}
	found, err := installer.Exists(ctx, gvk)
	if err != nil {
		return 0, fmt.Errorf("cannot tell: %w", err)
	}
	if !found {
		out.line(line{Name: strings.Join(args, " "), Status: "absent"})
		return exitRefused, nil
	}
	out.line(line{Name: strings.Join(args, " "), Status: "exists"})
	return exitDone, nil
}
