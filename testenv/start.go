package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/embedded"
	"github.com/reconcilekit/reconcilekit/testenv/internal/webhooks"
)

// start reads the options' files, starts the server, and fills it.
func (s *Server) start(ctx context.Context, undo *cleanup.Stack) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.opts.Controllers = cmp.Or(s.opts.Controllers, AllControllers)
	if on := s.opts.Controllers; on != NoControllers && on&^AllControllers != 0 {
		return fmt.Errorf("Options.Controllers: %d is neither NoControllers nor a set of the other constants", on)
	}
	if s.opts.Scheme == nil {
		s.opts.Scheme = runtime.NewScheme()
		if err := errors.Join(clientgoscheme.AddToScheme(s.opts.Scheme), apiextensionsv1.AddToScheme(s.opts.Scheme)); err != nil {
			return err
		}
	}
	if s.dir, err = undo.TempDir(); err != nil {
		return err
	}
	if s.gateway, err = webhooks.Start(undo, s.dir); err != nil {
		return err
	}
	var crds *crdinstall.Set
	if s.opts.CRDs != nil {
		if crds, err = s.loadCRDs(s.opts.CRDs); err != nil {
			return fmt.Errorf("Options.CRDs: %w", err)
		}
	}
	var hooks webhooks.Configurations
	if s.opts.Webhooks != nil {
		if hooks, err = loadWebhooks(s.opts.Webhooks, s.gateway); err != nil {
			return fmt.Errorf("Options.Webhooks: %w", err)
		}
	}

	if err := s.startServer(ctx, undo); err != nil {
		return err
	}

	if on := s.opts.Controllers; on != NoControllers {
		s.controllers, err = controllers.New(ctx, s.config, on.options())
		if err != nil {
			return fmt.Errorf("Options.Controllers: %w", err)
		}
	}
	if crds != nil {
		if _, err := s.installCRDs(ctx, crds, crdinstall.Options{}); err != nil {
			return fmt.Errorf("Options.CRDs: %w", err)
		}
	}
	if err := s.gateway.Install(ctx, s.builtin, hooks); err != nil {
		return fmt.Errorf("Options.Webhooks: %w", err)
	}
	if s.controllers != nil {
		undo.Push(s.controllers.Start())
	}
	return nil
}

// startServer starts either server, and makes the administrator's clients.
func (s *Server) startServer(ctx context.Context, undo *cleanup.Stack) (err error) {
	var stop func() error
	assets := os.Getenv(assetsVariable)
	if s.real = assets != "" && !s.opts.Embedded; s.real {
		s.config, stop, err = startBinaries(ctx, assets, s.dir, undo)
	} else {
		s.config, stop, err = embedded.Start(ctx, embedded.Options{
			GarbageCollector: s.opts.Controllers&GarbageCollection != 0, NamespaceController: s.opts.Controllers&NamespaceDeletion != 0,
			ClaimController: s.opts.Controllers&Volumes != 0,
		})
	}
	if err != nil {
		return err
	}
	undo.Push(stop)
	s.config.QPS = -1
	if s.kubeconfig, err = kubeconfig(s.config); err != nil {
		return err
	}
	if err := os.WriteFile(s.KubeconfigFile(), s.kubeconfig, 0o600); err != nil {
		return err
	}
	cfg := s.Config()
	cfg.WarningHandler = rest.NoWarnings{}
	if s.client, err = client.NewWithWatch(cfg, client.Options{Scheme: s.opts.Scheme}); err != nil {
		return err
	}
	s.builtin, err = client.New(cfg, client.Options{Mapper: s.client.RESTMapper()})
	return err
}
