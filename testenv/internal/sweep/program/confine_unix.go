//go:build unix

package program

import (
	"fmt"
	"os/exec"
	"syscall"
)

// confine puts cmd in a new process group, led by a shell that kills the group
// once its input ends. The system closes that input however the test ends, so
// nothing outlives a panic or a time-out, in which no clean-up runs.
func confine(cmd *exec.Cmd) (killAll func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the shell that cleans up after it: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	cmd.Cancel = input.Close
	return func() {
		_ = input.Close()
		_ = guard.Wait() // It kills itself too.
	}, nil
}
