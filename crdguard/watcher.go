package crdguard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/release"
)

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// sighting is what the watch has shown of one CRD.
type sighting struct {
	// current is nil while the CRD is absent.
	current *metav1.ObjectMeta
	// release is the last one that it recorded. Only a deliberate downgrade
	// records a lower one.
	release string
	// suspended outlasts a deletion, so that a suspended CRD can be removed.
	suspended bool
}

// watcher has informers of its own, since the manager's cache may filter by a
// label that can be removed. It runs on standby replicas too, so that they
// know the newest release when they take over.
type watcher struct {
	informers []cache.SharedIndexInformer
	synced    []cache.InformerSynced

	mu        sync.Mutex
	sightings map[string]sighting
	queue     workqueue.TypedInterface[string] // nil until the controller starts
}

func newWatcher(client metadata.Interface, names []string, policies bool) (*watcher, error) {
	w := &watcher{sightings: map[string]sighting{}}
	var errs []error
	for _, name := range names {
		w.sightings[name] = sighting{}
		errs = append(errs, w.watch(client, crdResource(), func(o *metav1.ListOptions) { o.FieldSelector = "metadata.name=" + name }, w.seeCRD))
	}
	if policies {
		// A policy that loses the label leaves the watch, which is an event too.
		for _, resource := range []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"} {
			errs = append(errs, w.watch(client, admissionv1.SchemeGroupVersion.WithResource(resource), func(o *metav1.ListOptions) { o.LabelSelector = policyLabel }, w.seePolicy))
		}
	}
	return w, errors.Join(errs...)
}

// watch calls see with each state of an object, and once more when it is gone.
func (w *watcher) watch(client metadata.Interface, resource schema.GroupVersionResource, filter func(*metav1.ListOptions), see func(o *metav1.ObjectMeta, gone bool)) error {
	deliver := func(obj any, gone bool) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if o, ok := obj.(*metav1.PartialObjectMetadata); ok {
			see(&o.ObjectMeta, gone)
		}
	}
	informer := metadatainformer.NewFilteredMetadataInformer(client, resource, "", 0, nil, filter).Informer()
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { deliver(obj, false) },
		UpdateFunc: func(_, obj any) { deliver(obj, false) },
		DeleteFunc: func(obj any) { deliver(obj, true) },
	})
	if err != nil {
		return err
	}
	w.informers, w.synced = append(w.informers, informer), append(w.synced, registration.HasSynced)
	return nil
}

func (w *watcher) seeCRD(o *metav1.ObjectMeta, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.sightings[o.Name]
	before := s.current
	s.current, s.suspended = o, suspended(o)
	if gone {
		s.current = nil
	}
	if recorded := o.Annotations[crdinstall.ReleaseAnnotation]; release.Compare(recorded, "") > 0 {
		s.release = recorded
	}
	w.sightings[o.Name] = s
	if w.queue != nil && differs(before, s.current) {
		w.queue.Add(o.Name)
	}
}

func (w *watcher) seePolicy(o *metav1.ObjectMeta, _ bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := strings.TrimPrefix(o.Name, policyPrefix)
	if _, guarded := w.sightings[name]; guarded && w.queue != nil {
		w.queue.Add(name)
	}
}

func (w *watcher) sighting(name string) sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sightings[name]
}

// differs reports whether two states of a CRD differ in more than the status.
func differs(a, b *metav1.ObjectMeta) bool {
	if a == nil || b == nil {
		return a != b
	}
	return a.UID != b.UID || a.Generation != b.Generation || !a.DeletionTimestamp.Equal(b.DeletionTimestamp) ||
		!maps.Equal(a.Labels, b.Labels) || !maps.Equal(a.Annotations, b.Annotations) || !slices.Equal(a.Finalizers, b.Finalizers)
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*watcher) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (w *watcher) Start(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, informer := range w.informers {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	wg.Wait()
	return nil
}

// watcherSource is the watcher as the controller's source.
type watcherSource struct{ w *watcher }

func (watcherSource) String() string { return "guarded CRDs" }

// Start queues every CRD, as an absent one causes no event.
func (s watcherSource) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.w.queue = queue
	for name := range s.w.sightings {
		queue.Add(name)
	}
	return nil
}

func (s watcherSource) WaitForSync(ctx context.Context) error {
	if cache.WaitForCacheSync(ctx.Done(), s.w.synced...) || errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return fmt.Errorf("the guard needs list and watch on its CRDs and, with Protect, on ValidatingAdmissionPolicies and their bindings: %w", ctx.Err())
}
