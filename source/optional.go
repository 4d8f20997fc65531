package source

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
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
	served := o.served.Load()
	if served == nil {
		return &metav1.List{}, nil
	}
	return (*served).ListWithContext(ctx, opts)
}

func (o *optionalKind) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	// A watch may stand in for a list. If it fails, the informer falls back to one.
	isList := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	if isList {
		if err := o.resolve(ctx); err != nil {
			return nil, err
		}
	}
	served := o.served.Load()
	switch {
	case served == nil && isList:
		return nil, fmt.Errorf("%s is not installed", o.selection.kind)
	case served == nil:
		return nil, o.awaitInstallation(ctx)
	}
	w, err := (*served).WatchWithContext(ctx, opts)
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
		mapper, err := o.discover(ctx)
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
	mapper, err := o.discover(ctx)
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

// discover returns a mapper for the kind, or nil if the server says that it is
// absent. No answer is an error, not absence: that would empty the cache. The
// manager's mapper will not do, because it never forgets a kind.
func (o *optionalKind) discover(ctx context.Context) (meta.RESTMapper, error) {
	kind := o.selection.kind
	version := kind.GroupVersion()
	list, err := o.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("discover %s: %w", kind, err)
	}
	for _, resource := range list.APIResources {
		if resource.Kind != kind.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		scope := meta.RESTScopeRoot
		if resource.Namespaced {
			scope = meta.RESTScopeNamespace
		}
		mapper := meta.NewDefaultRESTMapper(nil)
		mapper.AddSpecific(kind, version.WithResource(resource.Name), version.WithResource(resource.SingularName), scope)
		return mapper, nil
	}
	return nil, nil
}

// relist is the error on which an informer lists again without complaint.
func relist(why string) error { return apierrors.NewResourceExpired(why) }
