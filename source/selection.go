package source

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// selection is the objects that a Filtered informer asks the server for.
type selection struct {
	cluster   cluster.Cluster
	obj       client.Object
	kind      schema.GroupVersionKind
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

// listWatch returns the client for the selection. controller-runtime knows how to
// build one for typed, unstructured and metadata objects alike, but shows it only
// to a cache's NewInformer, so this makes a cache that is never started.
func (s selection) listWatch(ctx context.Context, mapper meta.RESTMapper) (toolscache.ListerWatcher, error) {
	mapping, err := mapper.RESTMapping(s.kind.GroupKind(), s.kind.Version)
	if err != nil {
		return nil, err
	}
	fieldSelector := s.fields
	if s.namespace != "" {
		if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			return nil, fmt.Errorf("%s is cluster-scoped: leave Namespace empty", s.kind.Kind)
		}
		// The cache turns this term into a namespaced request, which a Role can allow.
		fieldSelector = fields.OneTermEqualSelector("metadata.namespace", s.namespace)
		if s.fields != nil && !s.fields.Empty() {
			fieldSelector = fields.AndSelectors(fieldSelector, s.fields)
		}
	}

	var found toolscache.ListerWatcher
	c, err := cache.New(s.cluster.GetConfig(), cache.Options{
		HTTPClient:           s.cluster.GetHTTPClient(),
		Scheme:               s.cluster.GetScheme(),
		Mapper:               mapper,
		DefaultLabelSelector: s.labels,
		DefaultFieldSelector: fieldSelector,
		NewInformer: func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			found = lw
			return toolscache.NewSharedIndexInformer(lw, obj, resync, indexers)
		},
	})
	if err != nil {
		return nil, err
	}
	if _, err := c.GetInformer(ctx, s.obj, cache.BlockUntilSynced(false)); err != nil {
		return nil, err
	}
	return found, nil
}
