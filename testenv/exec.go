package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// Exec runs cmd, which must come from [exec.CommandContext], with this server as
// its cluster: it sets KUBECONFIG, and USE_EXISTING_CLUSTER for envtest. The end
// of the context interrupts cmd, and kills it 10 seconds later.
//
// cmd gets a TMPDIR of its own. That and the processes which cmd leaves go when
// Exec returns, or this process is killed. A cmd whose input is a terminal must
// stay in its foreground process group, so its processes are left to the terminal,
// and it has 5 seconds to end on the terminal's interrupt before it gets another.
func (s *Server) Exec(cmd *exec.Cmd) (err error) {
	var undo cleanup.Stack
	defer func() { err = errors.Join(err, undo.Run()) }()
	tmp, err := undo.TempDir()
	if err != nil {
		return err
	}
	otherCluster := func(v string) bool {
		return strings.HasPrefix(v, "KUBERNETES_SERVICE_") || strings.HasPrefix(v, "KUBERNETES_MASTER=") || strings.HasPrefix(v, "HELM_KUBE")
	}
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), otherCluster),
		"KUBECONFIG="+s.KubeconfigFile(), "USE_EXISTING_CLUSTER=true", "TMPDIR="+tmp, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"))
	cmd.WaitDelay = 10 * time.Second
	if input, ok := cmd.Stdin.(*os.File); ok && term.IsTerminal(int(input.Fd())) {
		// The terminal may have interrupted it too, and a second interrupt cuts an operator's shutdown short.
		cmd.Cancel = func() error {
			time.AfterFunc(cmd.WaitDelay/2, func() { _ = cmd.Process.Signal(os.Interrupt) }) // it may have ended
			return nil
		}
		return cmd.Run()
	}
	killAll, err := cleanup.Confine(cmd, os.Interrupt)
	if err != nil {
		return err
	}
	defer killAll()
	return cmd.Run()
}
