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

func serve(ctx context.Context, args []string) (int, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	crds := flags.StringArray("crd", nil, "")
	if err := flags.Parse(args); err != nil {
		return 0, misuse(err)
	}
	switch dash := flags.ArgsLenAtDash(); {
	case flags.NArg() == 0 && dash < 0:
		return 0, withServer(ctx, *crds, func(server *testenv.Server) error {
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
	env, err := goExecEnv(ctx, *crds)
	if err != nil {
		return 0, err
	}
	cmd.Env = append(cmd.Environ(), env...)
	return exitStatus(cmd, withServer(ctx, *crds, func(server *testenv.Server) error { return server.Exec(cmd) }))
}

func withServer(ctx context.Context, crds []string, use func(*testenv.Server) error) error {
	opts := testenv.Options{Controllers: testenv.AllControllers}
	if len(crds) > 0 {
		opts.CRDs = testenv.Paths(crds...)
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
