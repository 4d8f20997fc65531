// Package webhooks connects an API server to webhooks on this machine.
package webhooks

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/reconcilekit/reconcilekit/testenv/internal/certificate"
	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// Gateway takes the place of a webhook's Service. It serves the handlers that
// tests add, and passes every other call on to the operator.
type Gateway struct {
	url string
	ca  []byte
	mux *http.ServeMux

	certDir  string
	operator *net.TCPAddr
	release  func() error // frees the operator's port
	// starting is true from Operator until the operator has answered.
	starting atomic.Bool
}

// Start starts a gateway that keeps its files in dir, and adds to undo what stops it.
func Start(undo *cleanup.Stack, dir string) (*Gateway, error) {
	cert, ca, err := certificate.New()
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(cert.PrivateKey)
	if err != nil {
		return nil, err
	}
	g := &Gateway{ca: ca, mux: http.NewServeMux(), certDir: dir}
	if err := errors.Join(os.WriteFile(filepath.Join(g.certDir, "tls.crt"), ca, 0o600), os.WriteFile(filepath.Join(g.certDir, "tls.key"), key, 0o600)); err != nil {
		return nil, err
	}

	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g.operator, g.release = reserved.Addr().(*net.TCPAddr), sync.OnceValue(reserved.Close)
	go func() { // until the port is released, there is no operator
		for conn, err := reserved.Accept(); err == nil; conn, err = reserved.Accept() {
			_ = conn.Close()
		}
	}()
	undo.Push(g.release)
	g.mux.Handle("/", g.proxy())

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g.url = "https://" + listener.Addr().String()
	server := &http.Server{
		Handler:           g.mux,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ServeTLS(listener, "", "") }) // the API server reports a failed call
	undo.Push(func() error { defer serving.Wait(); return server.Close() })
	return g, nil
}

// Operator returns where the operator must serve, and holds calls until it does.
func (g *Gateway) Operator() webhook.Options {
	g.starting.Store(true)
	_ = g.release() // the operator reports a port that is still taken
	return webhook.Options{Host: g.operator.IP.String(), Port: g.operator.Port, CertDir: g.certDir}
}

// handle serves h, and returns its URL.
func (g *Gateway) handle(h http.Handler) string {
	path := "/testenv/" + rand.Text()
	g.mux.Handle(path, h)
	return g.url + path
}

func (g *Gateway) proxy() http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: g.operator.String()})
			g.awaitOperator(r.In.Context())
		},
		// No connection is kept, since it may outlive the operator.
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: g.clientTLS()},
		ErrorLog:  log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, fmt.Sprintf("the operator serves no webhooks; start it with testenv's WebhookOptions: %v", err), http.StatusBadGateway)
		},
	}
}

// awaitOperator returns when a starting operator listens, or the call has timed out.
func (g *Gateway) awaitOperator(ctx context.Context) {
	dialer := tls.Dialer{Config: g.clientTLS()}
	_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if g.starting.Load() {
			if conn, err := dialer.DialContext(ctx, "tcp", g.operator.String()); err == nil {
				g.starting.Store(false)
				return true, conn.Close()
			}
		}
		return !g.starting.Load(), nil
	})
}

func (g *Gateway) clientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(g.ca)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}
