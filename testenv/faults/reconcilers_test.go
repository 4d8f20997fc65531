package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// cloud is an external store of buckets, each with a tag.
type cloud struct {
	mu   sync.Mutex
	tags map[string]string
}

func (c *cloud) ids() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.tags))
}

// reconciler holds plain reconcilers. Each has one bug unless fixed is set.
type reconciler struct {
	client.Client
	live     client.Reader
	fixed    bool
	cloud    *cloud
	operator context.Context
}

// createBucket is idempotent only if it is given an ID.
func (r reconciler) createBucket(id, tag string) (string, error) {
	if id == "" {
		id = rand.String(8)
	}
	return id, Call(r.operator, "create-bucket", func() error {
		r.cloud.mu.Lock()
		defer r.cloud.mu.Unlock()
		if _, ok := r.cloud.tags[id]; !ok {
			r.cloud.tags[id] = tag
		}
		return nil
	})
}

func (r reconciler) deleteBucket(id string) error {
	return Call(r.operator, "delete-bucket", func() error {
		r.cloud.mu.Lock()
		defer r.cloud.mu.Unlock()
		delete(r.cloud.tags, id)
		return nil
	})
}

func (r reconciler) findBucket(tag string) string {
	r.cloud.mu.Lock()
	defer r.cloud.mu.Unlock()
	for id, t := range r.cloud.tags {
		if t == tag {
			return id
		}
	}
	return ""
}

const cleanup = "faults.example.com/cleanup"

func (r reconciler) addFinalizer(ctx context.Context, w *Widget) error {
	if !controllerutil.AddFinalizer(w, cleanup) {
		return nil
	}
	return r.Update(ctx, w)
}

func (r reconciler) removeFinalizer(ctx context.Context, w *Widget) error {
	if !controllerutil.RemoveFinalizer(w, cleanup) {
		return nil
	}
	return r.Update(ctx, w)
}

// inOrder runs first and then second, or the other way round.
func inOrder(right bool, first, second func() error) error {
	if !right {
		first, second = second, first
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func (r reconciler) withFinalizer(ctx context.Context, key client.ObjectKey, savesFirst, removesLast bool) error {
	w := &Widget{}
	if err := r.Get(ctx, key, w); err != nil {
		return client.IgnoreNotFound(err)
	}
	id := string(w.UID)
	if w.DeletionTimestamp != nil {
		return inOrder(removesLast, func() error { return r.deleteBucket(id) }, func() error { return r.removeFinalizer(ctx, w) })
	}
	return inOrder(savesFirst, func() error { return r.addFinalizer(ctx, w) }, func() error {
		if r.findBucket(id) != "" {
			return nil
		}
		return r.ifCurrent(ctx, w, func() error {
			_, err := r.createBucket(id, id)
			return err
		})
	})
}

// ifCurrent acts only if the server has the widget as the cache has it. Otherwise
// the cache will catch up, and that brings another reconcile.
func (r reconciler) ifCurrent(ctx context.Context, w *Widget, act func() error) error {
	current := &Widget{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(w), current); err != nil || current.ResourceVersion != w.ResourceVersion {
		return client.IgnoreNotFound(err)
	}
	return act()
}

func (r reconciler) savesFinalizerLate(ctx context.Context, key client.ObjectKey) error {
	return r.withFinalizer(ctx, key, r.fixed, true)
}

func (r reconciler) removesFinalizerEarly(ctx context.Context, key client.ObjectKey) error {
	return r.withFinalizer(ctx, key, true, r.fixed)
}

// retriesBlindly looks before it creates, but not before it tries again.
func (r reconciler) retriesBlindly(ctx context.Context, key client.ObjectKey) error {
	w := &Widget{}
	if err := r.Get(ctx, key, w); err != nil || w.Status.ID != "" {
		return client.IgnoreNotFound(err)
	}
	tag := string(w.UID)
	if w.Status.ID = r.findBucket(tag); w.Status.ID == "" {
		var err error
		if w.Status.ID, err = r.createBucket("", tag); err != nil && !r.fixed {
			w.Status.ID, err = r.createBucket("", tag)
		}
		if err != nil {
			return err
		}
	}
	return r.Status().Update(ctx, w)
}

// trustsItsCache saves an idempotency token before it creates, but takes the
// cache's word that there is none yet.
func (r reconciler) trustsItsCache(ctx context.Context, key client.ObjectKey) error {
	w := &Widget{}
	if err := r.Get(ctx, key, w); err != nil || w.Status.ID != "" {
		return client.IgnoreNotFound(err)
	}
	if w.Status.Token == "" {
		patch := client.MergeFrom(w.copy())
		if r.fixed {
			patch = client.MergeFromWithOptions(w.copy(), client.MergeFromWithOptimisticLock{})
		}
		w.Status.Token = rand.String(8)
		if err := r.Status().Patch(ctx, w, patch); err != nil {
			return err
		}
	}
	patch := client.MergeFrom(w.copy())
	var err error
	if w.Status.ID, err = r.createBucket(w.Status.Token, ""); err != nil {
		return err
	}
	return r.Status().Patch(ctx, w, patch)
}

// losesItsID keeps the only copy of the ID in a status update that can conflict.
func (r reconciler) losesItsID(ctx context.Context, key client.ObjectKey) error {
	w := &Widget{}
	if err := r.Get(ctx, key, w); err != nil || w.Status.ID != "" {
		return client.IgnoreNotFound(err)
	}
	var id string
	if r.fixed {
		id = string(w.UID)
	}
	var err error
	if w.Status.ID, err = r.createBucket(id, ""); err != nil {
		return err
	}
	return r.Status().Update(ctx, w)
}

func childName(w *Widget) string { return fmt.Sprintf("%s-%s", w.Name, w.UID) }

// waitsToSeeTheDelete removes children only when it finds their owner missing.
func (r reconciler) waitsToSeeTheDelete(ctx context.Context, key client.ObjectKey) error {
	w := &Widget{}
	err := r.Get(ctx, key, w)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return err
	}
	var children corev1.ConfigMapList
	if err := r.List(ctx, &children, client.InNamespace(key.Namespace), client.MatchingLabels{"widget": key.Name}); err != nil {
		return err
	}
	needed := !gone
	for _, child := range children.Items {
		if child.Name == childName(w) {
			needed = false
		} else if gone || r.fixed {
			if err := r.Delete(ctx, &child); err != nil {
				return err
			}
		}
	}
	if !needed {
		return nil
	}
	child := &corev1.ConfigMap{ObjectMeta: named(childName(w))}
	child.Labels = map[string]string{"widget": w.Name}
	if err := controllerutil.SetControllerReference(w, child, r.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.Create(ctx, child))
}
