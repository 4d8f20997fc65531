package controllers

import (
	"context"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdinformers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
)

// caches keeps an informer for each served kind.
type caches struct {
	cluster *cluster
	changed func()
	crds    informer
	kinds   map[kind]informer
	running sync.WaitGroup
}

type informer struct {
	cache.Store
	stop context.CancelFunc
}

// startCaches calls changed after each event, until ctx ends.
func startCaches(ctx context.Context, cluster *cluster, changed func()) *caches {
	c := &caches{cluster: cluster, changed: changed, kinds: map[kind]informer{}}
	c.crds = c.start(ctx, crdinformers.NewCustomResourceDefinitionInformer(cluster.crds, 0, nil))
	changed()
	return c
}

func (c *caches) start(ctx context.Context, i cache.SharedInformer) informer {
	ctx, stop := context.WithCancel(ctx)
	_, _ = i.AddEventHandler(cache.ResourceEventHandlerFuncs{ // only a stopped informer refuses
		AddFunc:    func(any) { c.changed() },
		UpdateFunc: func(_, _ any) { c.changed() },
		DeleteFunc: func(any) { c.changed() },
	})
	c.running.Go(func() { i.RunWithContext(ctx) })
	return informer{i.GetStore(), stop}
}

// snapshot brings the informers in step with the CRDs, and returns what they hold.
func (c *caches) snapshot(ctx context.Context) snapshot {
	var crds []apiextensionsv1.CustomResourceDefinition
	for _, item := range c.crds.List() {
		crds = append(crds, *item.(*apiextensionsv1.CustomResourceDefinition))
	}
	served := c.cluster.served(crds)
	for k, i := range c.kinds {
		if !slices.Contains(served, k) {
			i.stop()
			delete(c.kinds, k)
		}
	}
	var objects []object
	for _, k := range served {
		if _, ok := c.kinds[k]; !ok {
			c.kinds[k] = c.start(ctx, metadatainformer.NewFilteredMetadataInformer(c.cluster.metadata, k.resource, "", 0, nil, nil).Informer())
		}
		for _, item := range c.kinds[k].List() {
			objects = append(objects, object{k, &item.(*metav1.PartialObjectMetadata).ObjectMeta})
		}
	}
	return c.cluster.snapshotOf(objects)
}

// wait returns once the informers have ended with their context.
func (c *caches) wait() { c.running.Wait() }
