// Package served asks discovery whether the server has a kind at present. A manager's
// mapper cannot tell, because it never forgets one.
package served

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// PollInterval is how often an absent kind is asked for, by default.
const PollInterval = 10 * time.Second

// Mapper returns a mapper for the kind, or nil if the server says that it is
// absent. No answer is an error, not absence.
func Mapper(ctx context.Context, client *discovery.DiscoveryClient, kind schema.GroupVersionKind) (meta.RESTMapper, error) {
	version := kind.GroupVersion()
	list, err := client.ServerResourcesForGroupVersionWithContext(ctx, version.String())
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

// Uninstalled reports whether the server has the kind in no version. It is false if that cannot be told.
func Uninstalled(ctx context.Context, c cluster.Cluster, kind schema.GroupKind) bool {
	ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
	defer cancel()
	server, err := discovery.NewDiscoveryClientForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return false
	}
	_, lists, err := server.ServerGroupsAndResourcesWithContext(ctx)
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	for gv := range failed {
		if gv.Group == kind.Group {
			return false
		}
	}
	return (err == nil || partly) && !slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
			return schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind).GroupKind() == kind
		})
	})
}
