//go:build unix

package program

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func upstream(t *testing.T) *rest.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, BearerToken: "admin"}
}

func shell(script string, args ...string) *Program {
	return &Program{Path: "/bin/sh", Args: append([]string{"-c", script, "sh"}, args...), OnRequest: func() {}}
}

// The program and its child hold a named pipe open, so its end shows theirs.
func TestNoProcessOutlivesItsTest(t *testing.T) {
	const script = `exec >"$1"; sleep 600 & echo started; wait`
	if pipe := os.Getenv("PROGRAM_TEST_PIPE"); pipe != "" {
		go func() {
			_, _ = io.ReadAll(os.Stdin)
			panic("as after a time-out")
		}()
		_ = shell(script, pipe).Run(t.Context(), upstream(t))
		return
	}
	for name, start := range map[string]func(t *testing.T, pipe string) (end func()){
		"its context ends": func(t *testing.T, pipe string) func() {
			ctx, cancel := context.WithCancel(t.Context())
			cfg, done := upstream(t), make(chan error)
			go func() { done <- shell(script, pipe).Run(ctx, cfg) }()
			return func() { cancel(); require.ErrorContains(t, <-done, "killed") }
		},
		"the test panics": func(t *testing.T, pipe string) func() {
			test := exec.Command(os.Args[0], "-test.run=^TestNoProcessOutlivesItsTest$")
			test.Env = append(os.Environ(), "PROGRAM_TEST_PIPE="+pipe, "TMPDIR="+t.TempDir())
			input, err := test.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, test.Start())
			return func() { require.NoError(t, input.Close()); require.Error(t, test.Wait()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			pipe := filepath.Join(t.TempDir(), "pipe")
			require.NoError(t, syscall.Mkfifo(pipe, 0o600))
			end := start(t, pipe)
			file, err := os.Open(pipe)
			require.NoError(t, err)
			defer func() { require.NoError(t, file.Close()) }()
			_ = file.SetDeadline(time.Now().Add(time.Minute)) // Not every system has one for pipes.
			lines := bufio.NewReader(file)
			_, err = lines.ReadString('\n')
			require.NoError(t, err)
			end()
			_, err = lines.ReadByte()
			require.ErrorIs(t, err, io.EOF)
		})
	}
}

func TestAProgramFindsNoOtherCluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
	p := shell(`[ "$1" = "$KUBECONFIG" ] && [ "$1" = "$HOME/.kube/config" ] && [ -s "$1" ] && echo "[$KUBERNETES_SERVICE_HOST]"`, "$(KUBECONFIG)")
	require.ErrorContains(t, p.Run(t.Context(), upstream(t)), "output:\n  []")
}

func TestTheProxyLendsItsRightsOnlyForTheToken(t *testing.T) {
	kubeconfig, stop, err := startProxy(upstream(t), func() {})
	require.NoError(t, err)
	defer stop()
	cfg, err := clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	require.NoError(t, err)
	for cfg, want := range map[*rest.Config]string{cfg: "Bearer admin", rest.AnonymousClientConfig(cfg): "use the token in the kubeconfig\n"} {
		c, err := rest.HTTPClientFor(cfg)
		require.NoError(t, err)
		resp, err := c.Get(cfg.Host)
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		require.Equal(t, want, string(body))
	}
}

func TestAProgramIsBusyOnlyWhileItOrAChildComputes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	for script, want := range map[string]bool{"(echo go; while :; do :; done); true": true, "echo go; sleep 600": false} {
		ctx, cancel := context.WithCancel(t.Context())
		p, cfg, done := shell(script), upstream(t), make(chan error)
		go func() { done <- p.Run(ctx, cfg) }()
		inARow := 0
		require.Eventually(t, func() bool {
			if inARow++; p.Output() == "" || p.Busy() != want {
				inARow = 0
			}
			return inARow == 5
		}, time.Minute, 5*time.Millisecond, script)
		cancel()
		require.Error(t, <-done)
	}
}
