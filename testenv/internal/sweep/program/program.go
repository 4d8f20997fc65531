// Package program runs an operator as a child process, whose requests reach the
// API server through a proxy on the loopback interface.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// maxOutput is how many of the last bytes that a program wrote are kept.
const maxOutput = 8 << 10

// Program is one run of an executable.
type Program struct {
	Path string
	Args []string
	// OnRequest is called as each of its requests arrives.
	OnRequest func()
	// OnPanic is given output that tells of a panic from which it has recovered.
	OnPanic func(output string)

	pid    atomic.Int64 // 0 unless it is running
	output tail

	connected atomic.Bool
}

// Connected reports whether the program has made a request.
func (p *Program) Connected() bool { return p.connected.Load() }

// Run returns once the program has ended. When ctx ends, it and the processes
// that it started are killed.
func (p *Program) Run(ctx context.Context, cfg *rest.Config) (err error) {
	kubeconfig, stopProxy, err := startProxy(cfg, func() {
		p.connected.Store(true)
		p.OnRequest()
	})
	if err != nil {
		return err
	}
	defer stopProxy()

	// With a home of its own, a program that ignores KUBECONFIG does not find the
	// user's cluster either.
	var undo cleanup.Stack
	home, err := undo.TempDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, undo.Run()) }()
	file := filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	if err := clientcmd.WriteToFile(kubeconfig, file); err != nil {
		return err
	}

	err = p.run(p.command(ctx, home, file))
	if err == nil && !p.Connected() {
		err = errors.New("it ended without a request to the server in $KUBECONFIG")
	}
	if err != nil {
		return fmt.Errorf("%s: %w%s", p.Path, err, p.Output())
	}
	return nil
}

func (p *Program) command(ctx context.Context, home, kubeconfig string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Path)
	for _, arg := range p.Args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "$(KUBECONFIG)", kubeconfig))
	}
	// A test that runs in a Pod must not pass that cluster on.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KUBERNETES_") })
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig, "HOME="+home, "USERPROFILE="+home)
	output := io.MultiWriter(&p.output, panicLog(p.OnPanic))
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = time.Second // for a child of its own that holds the output open
	return cmd
}

func (p *Program) run(cmd *exec.Cmd) error {
	killAll, err := cleanup.Confine(cmd, os.Kill)
	if err != nil {
		return err
	}
	defer killAll()
	if err := cmd.Start(); err != nil {
		return err
	}
	p.pid.Store(int64(cmd.Process.Pid))
	defer p.pid.Store(0)
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// Output returns the end of what the program wrote, under a heading on a new
// line, or nothing if it wrote nothing.
func (p *Program) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	text := strings.TrimSpace(string(p.output.kept))
	if text == "" {
		return ""
	}
	return "\noutput:\n  " + strings.ReplaceAll(text, "\n", "\n  ")
}

// Busy reports whether a thread of the program or of its children is running, or
// waits for a CPU or a disk. Without Linux's /proc it is always false.
func (p *Program) Busy() bool {
	pid := p.pid.Load()
	return pid != 0 && busy(fmt.Sprint(pid))
}

// busy takes what it cannot read for a thread that has just ended.
func busy(pid string) bool {
	threads, _ := filepath.Glob(filepath.Join("/proc", pid, "task", "*"))
	return slices.ContainsFunc(threads, func(thread string) bool {
		stat, _ := os.ReadFile(filepath.Join(thread, "stat"))
		// The state follows the name, which is in brackets and may hold some itself.
		state := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		if strings.HasPrefix(state, " R") || strings.HasPrefix(state, " D") {
			return true
		}
		children, _ := os.ReadFile(filepath.Join(thread, "children"))
		return slices.ContainsFunc(strings.Fields(string(children)), busy)
	})
}

// panicLog looks for the messages of apimachinery and of package app, each with its stack.
type panicLog func(string)

func (report panicLog) Write(p []byte) (int, error) {
	text := string(p)
	if (strings.Contains(text, "Observed a panic") || strings.Contains(text, "A function of the operator panicked")) && strings.Contains(text, "[running]") {
		report(text)
	}
	return len(p), nil
}

type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-maxOutput):]
	return len(p), nil
}
