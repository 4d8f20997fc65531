package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// envtest gives each package a server of its own, and suites rely on that: they
// run at once, use the same names, and leave their webhooks behind. So the go
// command is told to start test binaries through opcheck, which does the same.
const (
	goExecVerb       = "go-exec"
	settingsVariable = "OPCHECK_SETTINGS"
)

// goExecEnv returns the variables that make the go command call [goExec].
func goExecEnv(ctx context.Context, s settings) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	execFlag, err := goExecFlag(self)
	if err != nil {
		return nil, err
	}
	flags := os.Getenv("GOFLAGS")
	if flags == "" { // the variable would hide what "go env -w" has set
		out, _ := exec.CommandContext(ctx, "go", "env", "GOFLAGS").Output() // there may be no go
		flags = strings.TrimSpace(string(out))
	}
	s.CRDs = slices.Clone(s.CRDs)
	for i, path := range s.CRDs {
		if s.CRDs[i], err = filepath.Abs(path); err != nil { // a test runs in its package's folder
			return nil, err
		}
	}
	text, err := json.Marshal(s)
	return []string{"GOFLAGS=" + execFlag + " " + flags, settingsVariable + "=" + string(text)}, err
}

// goExecFlag quotes program for GOFLAGS and again for -exec. The go command has two
// kinds of quotes, which count only at the start of a word, and no escapes.
func goExecFlag(program string) (string, error) {
	switch {
	case !strings.ContainsAny(program, `'"`):
		return `'-exec="` + program + `" ` + goExecVerb + `'`, nil
	case !strings.ContainsAny(program, "\" \t\r\n"):
		return `"-exec=` + program + ` ` + goExecVerb + `"`, nil
	}
	return "", fmt.Errorf("the go command cannot quote the path %s; move opcheck to one without quotation marks", program)
}

// goExec runs a test binary against a new server. A program of "go run" keeps the command's.
func goExec(ctx context.Context, args []string) (int, error) {
	if len(args) == 0 {
		return 0, errors.New("no program given")
	}
	cmd := command(ctx, args)
	if !strings.HasSuffix(strings.TrimSuffix(args[0], ".exe"), ".test") {
		cmd.Cancel = nil // It is in this process group, and so has had the signal.
		return exitStatus(cmd, cmd.Run())
	}
	var s settings
	if err := json.Unmarshal([]byte(os.Getenv(settingsVariable)), &s); err != nil {
		return 0, fmt.Errorf("%s: %w", settingsVariable, err)
	}
	return exitStatus(cmd, withServer(ctx, s, func(server *testenv.Server) error { return server.Exec(cmd) }))
}
