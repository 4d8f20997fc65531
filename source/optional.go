package source

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/served"
)

// optionalKind shows an absent kind to an informer as an empty list. The informer
// and its handlers then outlive any number of installations, and its ordinary
// relist makes the adds and the tombstones.
type optionalKind struct {
	selection selection
	discovery *discovery.DiscoveryClient
	interval  time.Duration

	// served is the client that the last list used, or nil if the kind was absent.
	served atomic.Pointer[toolscache.ListerWatcherWithContext]
}

func newOptionalListWatch(s selection, interval time.Duration) (toolscache.ListerWatcher, error) {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(s.cluster.GetConfig(), s.cluster.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	o := &optionalKind{selection: s, discovery: client, interval: interval}
	return &toolscache.ListWatch{ListWithContextFunc: o.list, WatchFuncWithContext: o.watch}, nil
}

func (o *optionalKind) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	if opts.Continue == "" {
		if err := o.resolve(ctx); err != nil {
			return nil, err
		}
	}
	lw := o.served.Load()
	if lw == nil {
		return &metav1.List{}, nil
	}
	return (*lw).ListWithContext(ctx, opts)
}

func (o *optionalKind) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	// A watch may stand in for a list. If it fails, the informer falls back to one.
	isList := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	if isList {
		if err := o.resolve(ctx); err != nil {
			return nil, err
		}
	}
	lw := o.served.Load()
	switch {
	case lw == nil && isList:
		return nil, fmt.Errorf("%s is not installed", o.selection.kind)
	case lw == nil:
		return nil, o.awaitInstallation(ctx)
	}
	w, err := (*lw).WatchWithContext(ctx, opts)
	if !isList && apierrors.IsNotFound(err) {
		return nil, relist("the kind was removed")
	}
	return w, err
}

// awaitInstallation blocks while the kind is absent, and returns the error with
// which to end the informer's watch.
func (o *optionalKind) awaitInstallation(ctx context.Context) error {
	logger := log.FromContext(ctx, "kind", o.selection.kind.String())
	logger.Info("Waiting for an optional kind to be installed")
	err := wait.PollUntilContextCancel(ctx, o.interval, false, func(ctx context.Context) (bool, error) {
		mapper, err := served.Mapper(ctx, o.discovery, o.selection.kind)
		return mapper != nil, err
	})
	if err != nil {
		return err
	}
	logger.Info("An optional kind was installed")
	return relist("the kind was installed")
}

// resolve finds the client anew: a CRD may return with another plural or scope.
func (o *optionalKind) resolve(ctx context.Context) error {
	mapper, err := served.Mapper(ctx, o.discovery, o.selection.kind)
	if err != nil {
		return err
	}
	if mapper == nil {
		o.served.Store(nil)
		return nil
	}
	lw, err := o.selection.listWatch(ctx, mapper)
	if err != nil {
		return err
	}
	o.served.Store(new(toolscache.ToListerWatcherWithContext(lw)))
	return nil
}

// relist is the error on which an informer lists again without complaint.
func relist(why string) error { return apierrors.NewResourceExpired(why) }
