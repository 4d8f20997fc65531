//go:build unix

package cleanup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// No clean-up runs when a test times out or is killed. But the system closes a
// process's pipes however it ends, so a shell that reads from one can do the work.

// guard starts a shell, as the leader of a new process group, that runs a
// script when this process ends. dismiss kills that group instead.
func guard(script, arg string) (group int, dismiss func(), err error) {
	shell := exec.Command("/bin/sh", "-c", "trap '' INT TERM HUP; read -r line; "+script, "testenv", arg)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = shell.StdinPipe(); err == nil {
		err = shell.Start()
	}
	if err != nil {
		return 0, func() {}, fmt.Errorf("start the shell that cleans up: %w", err)
	}
	return shell.Process.Pid, func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		_ = shell.Wait() // reports that signal
	}, nil
}

func guardDir(dir string) (dismiss func()) {
	_, dismiss, _ = guard(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir) // a server also runs in an image with no shell
	return dismiss
}

// Confine puts cmd in a process group that ends with this process, or with
// killAll. The end of cmd's context sends the group a signal.
func Confine(cmd *exec.Cmd, signal os.Signal) (killAll func(), err error) {
	group, killAll, err := guard("kill -s KILL 0", "")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	cmd.Cancel = func() error { return syscall.Kill(-group, signal.(syscall.Signal)) }
	return killAll, err
}

// Tether is [Confine] for a program that envtest starts, which makes it the leader
// of a process group. It returns the path of a script in dir to start in its place.
func (s *Stack) Tether(dir, program string) (string, error) {
	script := filepath.Join(dir, filepath.Base(program))
	if err := syscall.Mkfifo(script+".pipe", 0o600); err != nil {
		return "", err
	}
	pipe, err := os.OpenFile(script+".pipe", os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	s.Push(pipe.Close)
	// A child that another goroutine forks would hold the script open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return script, os.WriteFile(script, fmt.Appendf(nil, `#!/bin/sh
if [ "$1" != --help ]; then
  (trap '' TERM; read -r line <"$0.pipe"; kill -s KILL -- -$$) >/dev/null 2>&1 &
fi
exec '%s' "$@"
`, strings.ReplaceAll(program, "'", `'\''`)), 0o700)
}
