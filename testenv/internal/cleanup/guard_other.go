//go:build !unix

package cleanup

import (
	"os"
	"os/exec"
)

func guardDir(string) (dismiss func()) { return func() {} }

// Confine does nothing where there are no process groups. The end of its
// context kills the program, but not its children.
func Confine(*exec.Cmd, os.Signal) (killAll func(), err error) { return func() {}, nil }

// Tether returns program where there are no process groups.
func (*Stack) Tether(_, program string) (string, error) { return program, nil }
