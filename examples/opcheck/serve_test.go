//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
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
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// TestMain makes the test binary opcheck, an operator or an envtest suite, when a test starts it again.
func TestMain(m *testing.M) {
	switch {
	case filepath.Base(os.Args[0]) == "suite.test":
		if err := suite(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	case len(os.Args) == 3 && os.Args[1] == asOperator:
		if err := operate(os.Args[2]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	case os.Getenv("OPCHECK_TEST_MAIN") != "":
		main()
	default:
		m.Run()
	}
}

// suite needs a server of its own, with the CRD.
func suite() error {
	env := &envtest.Environment{}
	cfg, err := env.Start()
	if err != nil {
		return err
	}
	c := kubernetes.NewForConfigOrDie(cfg)
	_, err = c.CoreV1().ConfigMaps("default").Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	_, served := c.ServerResourcesForGroupVersion("example.com/v1")
	return errors.Join(err, served, env.Stop())
}

// process is a running opcheck.
type process struct {
	*exec.Cmd
	tmp    string
	output *bufio.Reader
}

func newProcess(t *testing.T, args ...string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Cmd: exec.CommandContext(t.Context(), self, args...), tmp: t.TempDir()}
	p.Env = append(os.Environ(), "OPCHECK_TEST_MAIN=1", "TMPDIR="+p.tmp, "KUBEBUILDER_ASSETS=",
		"KUBECONFIG="+filepath.Join(p.tmp, "absent"), "KUBERNETES_SERVICE_HOST=127.0.0.1")
	return p
}

// reportOf runs opcheck with -o json, and returns its exit status and all of its standard output as an R.
func reportOf[R jsonReport | findingsReport](t *testing.T, args ...string) (code int, report R) {
	p := newProcess(t, slices.Insert(args, 1, "-o", "json")...)
	var stdout, stderr bytes.Buffer
	p.Stdout, p.Stderr = &stdout, &stderr
	err := p.Run()
	require.NoError(t, json.Unmarshal(stdout.Bytes(), &report), "%v\n%s%s", err, &stderr, &stdout)
	return p.ProcessState.ExitCode(), report
}

func start(t *testing.T, args ...string) *process {
	p := newProcess(t, args...)
	output, input, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = output.Close() })
	require.NoError(t, output.SetReadDeadline(time.Now().Add(5*time.Minute)))
	// Every process inherits the extra file, so the output ends only when all have.
	p.Stdout, p.Stderr, p.ExtraFiles, p.output = input, input, []*os.File{input}, bufio.NewReader(output)
	require.NoError(t, errors.Join(p.Start(), input.Close()))
	return p
}

func (p *process) line(t *testing.T) string {
	line, err := p.output.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// end returns the exit status and the rest of the output, once no process or file is left.
func (p *process) end(t *testing.T) (int, string) {
	rest, err := io.ReadAll(p.output)
	require.NoError(t, err, "a process lives on")
	_ = p.Wait()
	left, err := os.ReadDir(p.tmp)
	require.NoError(t, err)
	require.Empty(t, left)
	return p.ProcessState.ExitCode(), string(rest)
}

func TestServeServesUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	p := start(t, "serve", "--crd", "testdata", "--no-controllers")
	file, found := strings.CutPrefix(p.line(t), "KUBECONFIG="+p.tmp)
	require.True(t, found, file)
	cfg, err := clientcmd.BuildConfigFromFlags("", p.tmp+file)
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(cfg).ServerResourcesForGroupVersion("example.com/v1")
	require.NoError(t, err)
	ns, err := kubernetes.NewForConfigOrDie(cfg).CoreV1().Namespaces().Get(t.Context(), "default", metav1.GetOptions{})
	require.NoError(t, err)
	require.Empty(t, ns.Spec.Finalizers, "only a server with controllers has one")
	require.NoError(t, p.Process.Signal(os.Interrupt))
	code, rest := p.end(t)
	require.Zero(t, code, rest)
}

func TestServePrintsNothingWhenRequestsAreCutOff(t *testing.T) {
	t.Parallel()
	p := start(t, "serve", "--crd", "testdata", "--no-controllers")
	cfg, err := clientcmd.BuildConfigFromFlags("", strings.TrimPrefix(p.line(t), "KUBECONFIG="))
	require.NoError(t, err)
	cfg.QPS = -1
	c := kubernetes.NewForConfigOrDie(cfg).RESTClient()
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var sent atomic.Int64
	for _, uri := range slices.Repeat([]string{"/api/v1/secrets", "/api/v1/secrets?watch=1", "/apis/example.com/v1/widgets"}, 4) {
		clients.Go(func() {
			for ctx.Err() == nil {
				brief, cancel := context.WithTimeout(ctx, time.Duration(sent.Add(1)%50)*200*time.Microsecond)
				c.Get().RequestURI(uri).Do(brief)
				cancel()
			}
		})
	}
	require.Eventually(t, func() bool { return sent.Load() > 2000 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, p.Process.Signal(os.Interrupt))
	code, rest := p.end(t)
	require.Zero(t, code, rest)
	require.Empty(t, rest)
}

func TestServeExitsAsItsCommandAndLeavesNothing(t *testing.T) {
	const litter = `touch "$TMPDIR/a"; sleep 600 & echo "started$KUBERNETES_SERVICE_HOST"; `
	for name, test := range map[string]struct {
		script string
		signal os.Signal
		code   int
	}{
		"the command fails":      {litter + "exit 7", nil, 7},
		"the command is killed":  {litter + "kill -s KILL $$", nil, 137},
		"opcheck is interrupted": {"trap 'exit 5' INT; " + litter + "wait", syscall.SIGTERM, 5},
		"opcheck is killed":      {litter + "wait", os.Kill, -1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := start(t, "serve", "--", "sh", "-c", test.script)
			require.Equal(t, "started", p.line(t))
			if test.signal != nil {
				require.NoError(t, p.Process.Signal(test.signal))
			}
			code, rest := p.end(t)
			require.Equal(t, test.code, code, rest)
		})
	}
}

func TestEachPackageOfAnEnvtestSuiteGetsAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	module := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(module, "suite.test")))
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.mod"), []byte("module example.com/a\n"), 0o600))
	for _, name := range []string{"controller", "webhook"} {
		require.NoError(t, os.Mkdir(filepath.Join(module, name), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(module, name, "suite_test.go"), []byte(`package a
import ("os/exec"; "testing")
func TestSuite(t *testing.T) {
	if out, err := exec.Command("../suite.test").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
}`), 0o600))
	}
	code, out := start(t, "serve", "--crd", "testdata", "--", "go", "test", "-C", module, "-vet=off", "-count=1", "./...").end(t)
	require.Zero(t, code, out)
	require.Equal(t, 2, strings.Count(out, "ok "), out)
}

func TestTheGoCommandFindsOpcheckAtAnOddPath(t *testing.T) {
	t.Parallel()
	source := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(source, []byte("package main\nfunc main() {}\n"), 0o600))
	for _, name := range []string{"my tools", "o'brien"} {
		program := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.Symlink("/bin/sh", program))
		flag, err := goExecFlag(program)
		require.NoError(t, err)
		cmd := exec.CommandContext(t.Context(), "go", "run", source)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "GOFLAGS="+flag)
		require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, goExecVerb), []byte("echo found\n"), 0o600)) // the shell's script
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		require.Equal(t, "found\n", string(out))
	}
	_, err := goExecFlag("/home/o'brien/my tools/opcheck")
	require.ErrorContains(t, err, "cannot quote")
}

// A second interrupt would end an operator in the middle of its shutdown.
func TestAProgramOfGoRunGetsNoInterruptOfOpchecksOwn(t *testing.T) {
	t.Parallel()
	p := start(t, goExecVerb, "sh", "-c", `trap 'exit 5' INT; echo started; i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done`)
	p.line(t)
	require.NoError(t, p.Process.Signal(os.Interrupt))
	code, rest := p.end(t)
	require.Zero(t, code, rest)
}

func TestBadInputIsAClearError(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                  "no command given",
		"sweep":                             `unknown command "sweep"`,
		"serve --crds testdata":             "unknown flag: --crds",
		"serve testdata":                    "put --crd before each path",
		"serve --":                          "no command follows --",
		"serve --crd absent -- true":        "absent",
		"serve --crd main.go":               "main.go",
		"faults --sample testdata":          "no program is given",
		"faults -- true":                    "no --sample is given",
		"faults --sample a b -- true":       `unexpected argument "b"`,
		"faults --sample absent -- true":    "absent",
		"faults --sample a -o yaml -- true": "neither text nor json",
		"faults --sample a --run ( -- true": "missing closing )",
		"serve -- ./absent":                 "./absent",
	} {
		code, out := start(t, strings.Fields(args)...).end(t)
		require.Equal(t, exitTrouble, code, "%s: %s", args, out)
		require.Contains(t, out, want)
	}
}
