package main

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

//go:embed crd.yaml
var thingCRD string

// cluster is a server that serves Things, with a client for everyone but the operator.
type cluster struct {
	*testenv.Server
	user client.WithWatch
}

// withCluster runs f on a new server.
func withCluster(ctx context.Context, f func(*cluster) error) (err error) {
	srv, err := testenv.Start(ctx, testenv.Options{Controllers: testenv.NoControllers})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, srv.Stop()) }()
	c, err := newCluster(ctx, srv)
	if err != nil {
		return err
	}
	return f(c)
}

func newCluster(ctx context.Context, srv *testenv.Server) (*cluster, error) {
	set, err := crdinstall.LoadReader("crd.yaml", strings.NewReader(thingCRD))
	if err != nil {
		return nil, err
	}
	if err := install(ctx, srv.Config(), set); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(thingKind().GroupVersion(), &Thing{}, &ThingList{})
	metav1.AddToGroupVersion(scheme, thingKind().GroupVersion())
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	user, err := client.NewWithWatch(srv.Config(), client.Options{Scheme: scheme, FieldOwner: "user"})
	return &cluster{srv, user}, err
}

func install(ctx context.Context, cfg *rest.Config, set *crdinstall.Set) error {
	installer, err := crdinstall.New(cfg, crdinstall.Options{})
	if err == nil {
		_, err = installer.Apply(ctx, set)
	}
	return err
}

func (c *cluster) newNamespace(ctx context.Context) (string, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "run-"}}
	err := c.user.Create(ctx, ns)
	return ns.Name, err
}

// newManager holds the settings that all reconcilers share. There is no client
// rate limit, as with controller-runtime's own configuration loader. The cache
// spans all namespaces: one for a single namespace asks the REST mapper on each
// Get, which costs more than a whole idle reconcile and would hide any difference.
func (c *cluster) newManager(workers int) (manager.Manager, *counter, error) {
	cfg, requests := counted(c.Config())
	mgr, err := manager.New(cfg, manager.Options{
		Scheme:     c.user.Scheme(),
		Client:     client.Options{FieldOwner: "operator"},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)},
	})
	return mgr, requests, err
}
