//go:build unix

package testenv_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// useScripts makes KUBEBUILDER_ASSETS a new folder, in which each program is a shell script.
func useScripts(t *testing.T, scripts map[string]string) (dir string) {
	dir = t.TempDir()
	for name, script := range scripts {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700))
	}
	t.Setenv("KUBEBUILDER_ASSETS", dir)
	return dir
}

func TestAProgramThatCannotStartSaysWhy(t *testing.T) {
	dir := useScripts(t, map[string]string{"kube-apiserver": "", "etcd": `echo "$*" >>"$0.args"; printf 'starting\nthe disk is full\n' >&2; exit 1`})
	_, err := testenv.Start(t.Context(), testenv.Options{})
	require.ErrorContains(t, err, "etcd last printed: the disk is full")

	args, err := os.ReadFile(filepath.Join(dir, "etcd.args"))
	require.NoError(t, err)
	urls := regexp.MustCompile(`--listen-client-urls=\S+`).FindAllString(string(args), -1)
	require.Equal(t, urls[0], urls[len(urls)-1], "other ports cannot help")
}

func TestOnlyTheProgramThatFailsIsQuoted(t *testing.T) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Skip("KUBEBUILDER_ASSETS is not set")
	}
	t.Setenv("PROGRAMS", os.Getenv("KUBEBUILDER_ASSETS"))
	useScripts(t, map[string]string{"etcd": `exec "$PROGRAMS/etcd" "$@"`, "kube-apiserver": `[ "$1" = --help ] || { echo no such flag >&2; exit 1; }`})
	_, err := testenv.Start(t.Context(), testenv.Options{})
	require.ErrorContains(t, err, "kube-apiserver last printed: no such flag")
	require.NotContains(t, err.Error(), "etcd last printed")
}

func TestAServerStartsAlthoughItsPortIsTakenMeanwhile(t *testing.T) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		t.Skip("KUBEBUILDER_ASSETS is not set")
	}
	t.Setenv("PROGRAMS", assets)
	const run = `exec "$PROGRAMS/${0##*/}" "$@"`
	const pause = `if [ "$1" != --help ]; then echo "$*" >"$0.args"; until [ -e "$0.taken" ]; do sleep 0.1; done; fi; `
	for name, flag := range map[string]string{"kube-apiserver": "--secure-port=", "etcd": "--listen-client-urls=http://127.0.0.1:"} {
		t.Run(name, func(t *testing.T) {
			scripts := map[string]string{"kube-apiserver": run, "etcd": run}
			scripts[name] = pause + run
			script := filepath.Join(useScripts(t, scripts), name)
			started := make(chan error, 1)
			go func() {
				srv, err := testenv.Start(t.Context(), testenv.Options{Controllers: testenv.NoControllers})
				if err == nil {
					err = srv.Stop()
				}
				started <- err
			}()

			var port [][]byte
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				args, _ := os.ReadFile(script + ".args")
				port = regexp.MustCompile(flag + `(\d+)\s`).FindSubmatch(args)
				require.NotNil(t, port)
			}, time.Minute, 10*time.Millisecond)
			if taker, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%s", port[1])); err == nil { // or someone else has taken it
				defer func() { _ = taker.Close() }()
			}
			require.NoError(t, os.WriteFile(script+".taken", nil, 0o600))
			require.NoError(t, <-started)
		})
	}
}
