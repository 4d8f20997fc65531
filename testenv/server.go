package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reconcilekit/reconcilekit/testenv/internal/embedded"
)

// Options configures [Start].
type Options struct {
	// Embedded starts the in-process server even if KUBEBUILDER_ASSETS is set.
	// By default that variable decides.
	Embedded bool
}

// Server is a running API server.
type Server struct {
	config     *rest.Config
	kubeconfig []byte
	real       bool
	stop       func() error
}

// New starts a server that is stopped when the test ends, or fails the test.
func New(tb testing.TB) *Server {
	tb.Helper()
	s, err := Start(tb.Context(), Options{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// Start starts a server for use outside one test, as in TestMain. The context
// bounds only the start: the server runs until [Server.Stop].
func Start(ctx context.Context, opts Options) (*Server, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("start API server: %w", err)
	}
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	s := &Server{real: assets != "" && !opts.Embedded}
	var stop func() error
	var err error
	if s.real {
		s.config, stop, err = startBinaries(ctx, assets)
	} else {
		s.config, stop, err = embedded.Start(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start API server: %w", err)
	}
	s.stop = sync.OnceValue(stop)
	s.config.QPS = -1
	if s.kubeconfig, err = kubeconfig(s.config); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Config returns a new administrator's configuration, with client-go's rate
// limit turned off.
func (s *Server) Config() *rest.Config { return rest.CopyConfig(s.config) }

// Kubeconfig returns the contents of a kubeconfig file for the same
// administrator, for kubectl or a child process.
func (s *Server) Kubeconfig() []byte { return slices.Clone(s.kubeconfig) }

// Real reports whether this is a kube-apiserver, with admission and RBAC.
func (s *Server) Real() bool { return s.real }

// Stop stops the server and removes its files. Further calls return the same
// result.
func (s *Server) Stop() error { return s.stop() }

func kubeconfig(cfg *rest.Config) ([]byte, error) {
	const name = "testenv"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			name: {Token: cfg.BearerToken, ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData},
		},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
