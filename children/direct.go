package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// NewDirect returns an Applier for a test that calls Reconcile itself, and has no manager.
// Each call lists the children on the server, so it sees all that the test has
// written. It leaves nothing running, and by default records no Events.
func NewDirect(cfg *rest.Config, scheme *runtime.Scheme, owner client.Object, opts Options) (*Applier, error) {
	if cfg == nil {
		return nil, errors.New("children.NewDirect got no config; call it once the test's server has started")
	}
	c, err := cluster.New(cfg, func(o *cluster.Options) { o.Scheme = scheme })
	if err != nil {
		return nil, fmt.Errorf("children of %T: %w", owner, err)
	}
	if opts.Recorder == nil {
		opts.Recorder = &events.FakeRecorder{}
	}
	a, err := New(c, owner, opts)
	if err != nil {
		return nil, err
	}
	var last atomic.Pointer[store.Store]
	last.Store(a.store)
	a.snapshot = func(ctx context.Context) (*Applier, error) {
		now, err := newApplier(c, owner, opts, a.seed)
		if err != nil {
			return nil, err
		}
		now.watches.consistent = true
		ctx, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		nobody := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer nobody.ShutDown()
		if err := now.watches.Start(ctx, nobody); err != nil {
			return nil, err
		}
		if err := cmp.Or(now.watches.WaitForSync(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		now.store.Recall(last.Swap(now.store))
		return now, nil
	}
	return a, nil
}
