package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sselection "k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get returns a copy of a cached object. An object outside the filter is
// NotFound. It waits until the informer has synced, or ctx ends.
func (f *Filtered[T]) Get(ctx context.Context, key client.ObjectKey) (T, error) {
	var none T
	if err := f.waitForSync(ctx); err != nil {
		return none, err
	}
	cached, ok, err := f.informer.GetStore().GetByKey(toolscache.NamespacedNameAsObjectName(key).String())
	if err != nil {
		return none, fmt.Errorf("informer %q: get %s: %w", f.name, key, err)
	}
	if !ok {
		return none, apierrors.NewNotFound(schema.GroupResource{Group: f.kind.Group, Resource: f.kind.Kind}, key.Name)
	}
	return f.copyOf(cached.(T)), nil
}

// List returns copies of the cached objects, sorted by namespace and name. It
// takes [client.InNamespace], label selectors, and [client.MatchingFields] on the
// informer's Indexes. It waits until the informer has synced, or ctx ends.
func (f *Filtered[T]) List(ctx context.Context, opts ...client.ListOption) ([]T, error) {
	query := (&client.ListOptions{}).ApplyOptions(opts)
	terms, err := f.indexTerms(query)
	if err != nil {
		return nil, fmt.Errorf("informer %q: %w", f.name, err)
	}
	if err := f.waitForSync(ctx); err != nil {
		return nil, err
	}
	candidates, err := f.candidates(query.Namespace, terms)
	if err != nil {
		return nil, fmt.Errorf("informer %q: list: %w", f.name, err)
	}
	var objs []T
	for _, cached := range candidates {
		if obj := cached.(T); f.matches(obj, query, terms) {
			objs = append(objs, f.copyOf(obj))
		}
	}
	slices.SortFunc(objs, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objs, nil
}

// indexTerms returns the index look-ups in query, or says what the cache cannot do.
func (f *Filtered[T]) indexTerms(query *client.ListOptions) (fields.Requirements, error) {
	if query.Limit != 0 || query.Continue != "" {
		return nil, errors.New("a cache is not read in pages: drop Limit and Continue")
	}
	if query.FieldSelector == nil {
		return nil, nil
	}
	terms := query.FieldSelector.Requirements()
	for _, term := range terms {
		if f.indexes[term.Field] == nil {
			return nil, fmt.Errorf("no index %q: add it to Indexes", term.Field)
		}
		if term.Operator == k8sselection.NotEquals {
			return nil, fmt.Errorf("index %q finds only equal values", term.Field)
		}
	}
	return terms, nil
}

func (f *Filtered[T]) candidates(namespace string, terms fields.Requirements) ([]any, error) {
	indexer := f.informer.GetIndexer()
	switch {
	case len(terms) > 0:
		return indexer.ByIndex(fieldIndex(terms[0].Field), terms[0].Value)
	case namespace != "":
		return indexer.ByIndex(toolscache.NamespaceIndex, namespace)
	default:
		return indexer.List(), nil
	}
}

func (f *Filtered[T]) matches(obj T, query *client.ListOptions, terms fields.Requirements) bool {
	if query.Namespace != "" && obj.GetNamespace() != query.Namespace {
		return false
	}
	if query.LabelSelector != nil && !query.LabelSelector.Matches(labels.Set(obj.GetLabels())) {
		return false
	}
	for _, term := range terms {
		if !slices.Contains(f.indexes[term.Field](obj), term.Value) {
			return false
		}
	}
	return true
}

// copyOf sets the kind, which decoding leaves out of a typed object.
func (f *Filtered[T]) copyOf(cached T) T {
	obj := cached.DeepCopyObject().(T)
	obj.GetObjectKind().SetGroupVersionKind(f.kind)
	return obj
}

// waitForSync keeps a cache that is still filling from answering NotFound.
func (f *Filtered[T]) waitForSync(ctx context.Context) error {
	if f.informer.HasSynced() {
		return nil
	}
	select {
	case <-f.informer.HasSyncedChecker().Done():
		return nil
	case <-ctx.Done():
		// The cause is text only: were it a 404, it would pass for a missing object.
		return fmt.Errorf("informer %q did not sync: %w: %s", f.name, ctx.Err(), whyNotSynced(f.informer).Error())
	}
}

// fieldIndex keeps the caller's index names apart from the namespace index.
func fieldIndex(name string) string { return "field:" + name }
