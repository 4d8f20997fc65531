package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/webhooks"
)

// Options configures a server. The zero value gives an empty one.
type Options struct {
	// Embedded starts the in-process server even if KUBEBUILDER_ASSETS is set.
	// By default that variable decides.
	Embedded bool
	// CRDs are installed, and ready for use, before the start returns. Other
	// kinds in the same files are skipped. Conversion webhooks call the operator at
	// [Server.WebhookOptions]. By default there are none.
	CRDs *Manifests
	// Scheme is that of [Server.Client], and is not changed. The default has
	// the built-in kinds and CustomResourceDefinition.
	Scheme *runtime.Scheme
	// Controllers are run beside the server. The default is all of them.
	Controllers Controllers
	// Webhooks holds the operator's admission webhook configurations, such as
	// kubebuilder's config/webhook. They are installed, and call the operator
	// at [Server.WebhookOptions]. By default there are none.
	Webhooks *Manifests
}

// Server is a running API server.
type Server struct {
	opts        Options
	config      *rest.Config
	kubeconfig  []byte
	dir         string // holds the server's files
	real        bool
	client      client.WithWatch
	builtin     client.Client // Options.Scheme may lack the built-in kinds
	gateway     *webhooks.Gateway
	controllers *controllers.Manager // nil if there are none
	stop        func() error
	rereadFiles func() // nil unless Main started the server
}

// New starts an empty server that is stopped when the test ends, or fails the test.
func New(tb testing.TB) *Server {
	tb.Helper()
	return NewWith(tb, Options{})
}

// NewWith is [New] with options.
func NewWith(tb testing.TB, opts Options) *Server {
	tb.Helper()
	s, err := Start(tb.Context(), opts)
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

// Main is the body of a TestMain whose tests share a server. It starts one,
// stores it in *server, runs the tests, stops the server and exits.
func Main(m *testing.M, server **Server, opts Options) {
	var code int
	s, err := Start(context.Background(), opts)
	if err == nil {
		*server, s.rereadFiles = s, sync.OnceFunc(opts.readFiles)
		code = m.Run()
		err = s.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		code = 1
	}
	os.Exit(code)
}

// Start starts a server for use outside a test. The context bounds only the
// start: the server runs until [Server.Stop]. After an error nothing is left.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{opts: opts}
	var undo cleanup.Stack
	s.stop = sync.OnceValue(undo.Run)
	if err := s.start(ctx, &undo); err != nil {
		return nil, errors.Join(fmt.Errorf("start API server: %w", err), s.Stop())
	}
	return s, nil
}

// Client returns an administrator's client with Options.Scheme and no cache, for
// the test's own requests.
func (s *Server) Client() client.WithWatch {
	s.declareInputs()
	return s.client
}

// Namespace creates a namespace with a new name, and returns the name. Tests
// that each keep to their own can share a server.
func (s *Server) Namespace(tb testing.TB) string {
	tb.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	if err := s.builtin.Create(tb.Context(), ns); err != nil {
		tb.Fatalf("create a namespace: %v", err)
	}
	return ns.Name
}

// Config returns a new administrator's configuration, with client-go's rate
// limit turned off.
func (s *Server) Config() *rest.Config {
	s.declareInputs()
	return rest.CopyConfig(s.config)
}

// Kubeconfig returns the contents of a kubeconfig file for the same
// administrator, for kubectl or a child process.
func (s *Server) Kubeconfig() []byte {
	s.declareInputs()
	return slices.Clone(s.kubeconfig)
}

// KubeconfigFile returns the path of a file that holds [Server.Kubeconfig] until
// the server stops.
func (s *Server) KubeconfigFile() string {
	s.declareInputs()
	return filepath.Join(s.dir, "kubeconfig")
}

// Real reports whether this is a kube-apiserver, with all kinds, validation and RBAC.
func (s *Server) Real() bool {
	s.declareInputs()
	return s.real
}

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
