//go:build unix

package testenv_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAKilledTestLeavesNoProcessOrFile(t *testing.T) {
	if os.Getenv("TESTENV_AWAIT_KILL") != "" {
		testenv.New(t)
		fmt.Println("started")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	tmp := t.TempDir()
	// Each process that the test starts inherits one end of this pipe.
	alive, inherited, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = alive.Close() }()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "TESTENV_AWAIT_KILL=1", "TMPDIR="+tmp), []*os.File{inherited}
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, errors.Join(cmd.Start(), inherited.Close()))
	line, _ := bufio.NewReader(out).ReadString('\n')
	require.Equal(t, "started\n", line)

	require.NoError(t, cmd.Process.Signal(syscall.SIGKILL))
	require.Error(t, cmd.Wait())
	require.NoError(t, alive.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(alive)
	require.NoError(t, err, "a process lives on")
	left, err := filepath.Glob(filepath.Join(tmp, "*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}
