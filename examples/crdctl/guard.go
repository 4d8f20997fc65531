package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// guard runs a manager with nothing but the guard, until ctx ends.
func (inv *invocation) guard(ctx context.Context, cfg *rest.Config, set *crdinstall.Set, out *printer) error {
	var handler slog.Handler = slog.NewTextHandler(out.stdout, nil)
	if out.json {
		handler = slog.NewJSONHandler(out.stdout, nil)
	}
	cfg.QPS = -1
	// Guards of different sets must not wait for one Lease.
	id := sha256.Sum256([]byte(strings.Join(set.Names(), " ")))
	mgr, err := manager.New(cfg, manager.Options{
		Logger:                        logr.FromSlogHandler(handler),
		Metrics:                       metricsserver.Options{BindAddress: inv.metricsAddr},
		HealthProbeBindAddress:        inv.probeAddr,
		LeaderElection:                inv.leaderElect,
		LeaderElectionID:              fmt.Sprintf("crdctl-%x", id[:4]),
		LeaderElectionNamespace:       inv.leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		Controller:                    config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	err = errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		crdguard.Add(mgr, set, inv.install, crdguard.Options{Protect: inv.protect}),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
