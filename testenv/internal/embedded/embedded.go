// Package embedded runs etcd and upstream's apiextensions server in this
// process, with storage for the common built-in kinds.
package embedded

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv/internal/certificate"
	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
)

// Options says which controllers will run. The server starts no deletion that
// only an absent controller could finish, unless a request asks for one.
type Options struct {
	// GarbageCollector makes a Job's default deletion orphan its Pods.
	GarbageCollector bool
	// NamespaceController keeps a deleted namespace until it is finalized.
	NamespaceController bool
	// ClaimController gives each claim the finalizer kubernetes.io/pvc-protection.
	ClaimController bool
}

// Start returns once the server is ready, with an administrator's
// configuration and a function that stops it.
func Start(ctx context.Context, opts Options) (_ *rest.Config, _ func() error, err error) {
	var undo cleanup.Stack
	defer func() {
		if err != nil {
			err = errors.Join(err, undo.Run())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	silenceKlog()
	go applyconfigurations.NewTypeConverter(scheme.Scheme) // client-go parses its schema once, and slowly: let it while etcd starts

	dir, err := undo.TempDir()
	if err != nil {
		return nil, nil, err
	}

	endpoint, stopEtcd, err := startEtcd(ctx, dir)
	if err != nil {
		return nil, nil, fmt.Errorf("start etcd: %w", err)
	}
	undo.Push(stopEtcd)
	etcd, stopBackend, err := newBackend(endpoint)
	if err != nil {
		return nil, nil, fmt.Errorf("connect to etcd: %w", err)
	}
	undo.Push(stopBackend)

	cert, ca, err := certificate.New()
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	cfg := &rest.Config{
		Host:            "https://" + listener.Addr().String(),
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		QPS:             -1,
	}
	client, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	caches := informers.NewSharedInformerFactory(client, 0)
	crds, err := newAPIServer(cfg, listener.Addr().String(), etcd, opts, client, caches)
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	api := crds.GenericAPIServer
	api.PrepareRun()
	running, stopControllers := context.WithCancel(context.Background())
	undo.Push(func() error { api.Destroy(); return nil }, serve(listener, cert, withOpenAPI(running, crds)))
	undo.Push(func() error { stopControllers(); crds.Informers.Shutdown(); caches.Shutdown(); return nil })
	// The controllers poll slowly for their cache, so fill it before they start.
	crds.Informers.Start(running.Done())
	caches.Start(running.Done())
	select {
	case <-crds.Informers.Apiextensions().V1().CustomResourceDefinitions().Informer().HasSyncedChecker().Done():
	case <-ctx.Done():
		return nil, nil, fmt.Errorf("wait for the CRD cache: %w", ctx.Err())
	}
	if err := caches.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return nil, nil, fmt.Errorf("wait for the caches of admission: %w", err)
	}
	api.RunPostStartHooks(running)
	if err := bootstrap(ctx, client); err != nil {
		return nil, nil, err
	}
	return rest.CopyConfig(cfg), undo.Run, nil
}

// serve stands in for upstream's Run, whose shutdown waits for open watches.
func serve(listener net.Listener, cert tls.Certificate, handler http.Handler) (stop func() error) {
	var inFlight sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if inFlight.TryRLock() {
				defer inFlight.RUnlock()
				handler.ServeHTTP(w, r)
			} else {
				http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
			}
		}),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12},
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	done := make(chan error, 1)
	go func() { done <- server.ServeTLS(listener, "", "") }()
	return func() error {
		err := server.Close()
		inFlight.Lock() // for good: the storage is about to go
		if served := <-done; !errors.Is(served, http.ErrServerClosed) {
			err = errors.Join(err, served)
		}
		return err
	}
}
