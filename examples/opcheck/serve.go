package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// settings say what server to start.
type settings struct {
	CRDs          []string
	NoControllers bool
}

func serve(ctx context.Context, args []string) (int, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	var s settings
	flags.StringArrayVar(&s.CRDs, "crd", nil, "")
	flags.BoolVar(&s.NoControllers, "no-controllers", false, "")
	if err := flags.Parse(args); err != nil {
		return 0, misuse(err)
	}
	switch dash := flags.ArgsLenAtDash(); {
	case flags.NArg() == 0 && dash < 0:
		return 0, withServer(ctx, s, func(server *testenv.Server) error {
			if _, err := fmt.Println("KUBECONFIG=" + server.KubeconfigFile()); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		})
	case flags.NArg() == 0:
		return 0, misuse(errors.New("no command follows --"))
	case dash != 0:
		return 0, misuse(fmt.Errorf("unexpected argument %q; put --crd before each path, and -- before a command", flags.Arg(0)))
	}
	cmd := command(ctx, flags.Args())
	env, err := goExecEnv(ctx, s)
	if err != nil {
		return 0, err
	}
	cmd.Env = append(cmd.Environ(), env...)
	return exitStatus(cmd, withServer(ctx, s, func(server *testenv.Server) error { return server.Exec(cmd) }))
}

func withServer(ctx context.Context, s settings, use func(*testenv.Server) error) error {
	opts := testenv.Options{CRDs: manifests(s.CRDs)}
	if s.NoControllers {
		opts.Controllers = testenv.NoControllers
	}
	server, err := testenv.Start(ctx, opts)
	if err != nil {
		return err
	}
	return errors.Join(use(server), server.Stop())
}

func command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

// exitStatus returns that of cmd as a shell would, or err if cmd did not run.
func exitStatus(cmd *exec.Cmd, err error) (int, error) {
	if cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
