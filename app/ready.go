package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/watchhealth"
)

// MonitorWatches returns a copy of cfg to make the manager from, and a readiness
// check. The check fails while a watch that was made through that config keeps
// failing, as when its RBAC rule or its CRD has been removed, or the server cannot
// be reached. It makes no request of its own. Use it beside [App.Synced].
func MonitorWatches(cfg *rest.Config) (*rest.Config, healthz.Checker) {
	monitor := &watchhealth.Monitor{}
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(monitor.Wrap)
	return cfg, monitor.Check
}

// Synced is a readiness check. It fails until every watch of the controller has
// synced, those that you added to the builder too. A standby replica starts no
// controller, and is ready once the manager's cache has synced.
//
// If no object has been reconciled yet, Synced queues a request without a name to
// learn whether the workers have started. [App.Reconcile] ignores that request.
func (a *App[T]) Synced(r *http.Request) error {
	if a.workers.started.Load() {
		return nil
	}
	select {
	case <-a.mgr.Elected():
		a.workers.sendProbe()
		return fmt.Errorf("the watches of controller %s have not synced", a.opts.Name)
	default:
	}
	ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
	defer cancel()
	if !a.mgr.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the manager's cache has not synced")
	}
	return nil
}

// workers finds out whether a controller's workers have started. A controller
// does not tell, but it starts them only when all its sources have synced.
type workers struct {
	started atomic.Bool
	wanted  atomic.Bool
	queue   atomic.Pointer[queue]
}

// probe is a request that names no object.
func probe() reconcile.Request { return reconcile.Request{} }

// Start makes workers a source, which is how it gets the queue.
func (w *workers) Start(_ context.Context, q queue) error {
	if w.queue.Store(&q); w.wanted.Load() {
		w.sendProbe()
	}
	return nil
}

func (*workers) String() string { return "readiness probe" }

func (w *workers) sendProbe() {
	w.wanted.Store(true)
	if q := w.queue.Load(); q != nil {
		enqueue(*q, probe(), 0)
	}
}

func (w *workers) running() { w.started.Store(true) }
