// Package served asks discovery whether the server has a kind at present. A manager's
// mapper cannot tell, because it never forgets one.
package served

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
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
