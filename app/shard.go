package app

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// Shard changes opts so that the manager sees only those objects of the given
// kinds that match a label selector, such as "shard=a" or "!shard". Replicas with
// selectors that do not overlap then divide the objects between them. An empty
// selector changes nothing. Call it last, just before manager.New.
//
// The selector narrows any that opts.Cache has for those kinds. Other kinds are
// cached as before. The kinds must be installed before the manager is made.
//
// Each selector gets its own Lease: opts.LeaderElectionID gains a dash and ten hex
// digits, which depend on the selector's terms but not on their order or spelling.
func Shard(opts *manager.Options, selector string, kinds ...client.Object) error {
	terms, err := labels.ParseToRequirements(selector)
	switch {
	case err != nil:
		return fmt.Errorf("shard selector %q: %w", selector, err)
	case opts == nil || len(kinds) == 0 || slices.ContainsFunc(kinds, isNil):
		return errors.New("a shard needs the manager's options, and an object of each kind to divide")
	case len(terms) == 0:
		return nil
	case opts.LeaderElectionResourceLockInterface != nil:
		return errors.New("a shard needs a Lease of its own: set LeaderElectionID, not LeaderElectionResourceLockInterface")
	}

	byObject := map[client.Object]cache.ByObject{}
	maps.Copy(byObject, opts.Cache.ByObject)
	types, selectors := cmp.Or(opts.Cache.Scheme, opts.Scheme, scheme.Scheme), map[schema.GroupKind]labels.Selector{}
	var keys []client.Object
	for _, kind := range kinds {
		gvk, err := apiutil.GVKForObject(kind, types)
		if err != nil {
			return fmt.Errorf("shard: %w", err)
		}
		selectors[gvk.GroupKind()] = labels.NewSelector().Add(terms...)
		key := kind
		for other := range byObject {
			if otherGVK, _ := apiutil.GVKForObject(other, types); otherGVK == gvk {
				key = other
			}
		}
		byObject[key] = narrow(byObject[key], opts.Cache, terms)
		keys = append(keys, key)
	}
	opts.Cache.ByObject = byObject
	newCache := opts.NewCache
	if newCache == nil {
		newCache = cache.New
	}
	opts.NewCache = func(cfg *rest.Config, cacheOpts cache.Options) (cache.Cache, error) {
		// Only the server knows which kinds are cluster-scoped, and must have no namespaces.
		cacheOpts.ByObject = maps.Clone(cacheOpts.ByObject)
		for _, key := range keys {
			if namespaced, err := apiutil.IsObjectNamespaced(key, types, cacheOpts.Mapper); err == nil && !namespaced {
				kind := cacheOpts.ByObject[key]
				kind.Namespaces = nil
				cacheOpts.ByObject[key] = kind
			}
		}
		c, err := newCache(cfg, cacheOpts)
		return &shardCache{c, selectors}, err
	}
	if opts.LeaderElectionID != "" {
		opts.LeaderElectionID += "-" + fingerprint(terms)
	}
	return nil
}

// shardCache is the cache of a shard. It tells an App which objects are another shard's.
type shardCache struct {
	cache.Cache
	selectors map[schema.GroupKind]labels.Selector
}

// inAnotherShard reports whether the selector of a call of Shard keeps obj out of c.
func inAnotherShard(c cache.Cache, kind schema.GroupKind, obj client.Object) bool {
	return slices.ContainsFunc(shardSelectors(c, kind), func(s labels.Selector) bool { return !s.Matches(labels.Set(obj.GetLabels())) })
}

// shardSelectors returns what the calls of Shard have given c for a kind.
func shardSelectors(c cache.Cache, kind schema.GroupKind) (selectors []labels.Selector) {
	for ; c != nil; c = cachescope.Inner(c) {
		if shard, ok := c.(*shardCache); ok && shard.selectors[kind] != nil {
			selectors = append(selectors, shard.selectors[kind])
		}
	}
	return selectors
}

// narrow adds terms to each selector that the cache would use for a kind. The
// cache takes the most specific selector that is set, and does not combine them.
func narrow(kind cache.ByObject, defaults cache.Options, terms labels.Requirements) cache.ByObject {
	first := func(selectors ...labels.Selector) labels.Selector {
		for _, s := range selectors {
			if s != nil {
				return s.Add(terms...)
			}
		}
		return labels.NewSelector().Add(terms...)
	}
	namespaces := kind.Namespaces
	if namespaces == nil {
		namespaces = defaults.DefaultNamespaces
	}
	kind.Namespaces = maps.Clone(namespaces)
	for name, config := range namespaces {
		config.LabelSelector = first(config.LabelSelector, kind.Label, defaults.DefaultNamespaces[name].LabelSelector, defaults.DefaultLabelSelector)
		kind.Namespaces[name] = config
	}
	kind.Label = first(kind.Label, defaults.DefaultLabelSelector)
	return kind
}

// fingerprint names a Lease, so it must stay the same in every release.
func fingerprint(terms labels.Requirements) string {
	var canonical []string
	for _, term := range terms {
		operator := term.Operator()
		switch operator {
		case selection.Equals, selection.DoubleEquals:
			operator = selection.In
		case selection.NotEquals:
			operator = selection.NotIn
		}
		canonical = append(canonical, fmt.Sprintf("%s %s %q", term.Key(), operator, term.Values().List()))
	}
	slices.Sort(canonical)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(canonical), ",")))
	return fmt.Sprintf("%x", sum[:5])
}
