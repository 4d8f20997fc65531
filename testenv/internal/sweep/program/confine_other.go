//go:build !unix

package program

import "os/exec"

// confine does nothing where there are no process groups. The end of its
// context kills the program, but not its children.
func confine(*exec.Cmd) (killAll func(), err error) { return func() {}, nil }
