package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;delete

// managedByLabel puts a child in the cache. Only its owner reference makes it ours.
const managedByLabel = "app.kubernetes.io/managed-by"

var errNameTaken = errors.New("it exists and does not belong to this bus; delete it, or give the bus another name")

// ensure creates or repairs the child of the kind of empty, and returns it as
// stored. It writes only if shape changes something.
//
// A create fails if the name is taken, and an update if the child has changed
// since it was read. So neither can adopt a stranger, as a forced apply would.
func ensure[T client.Object](ctx context.Context, r *reconciler, bus *v1alpha1.EventBus, empty T, shape func(T)) (T, error) {
	key := childKey(bus)
	try := func(reader client.Reader) (T, error) {
		child := empty.DeepCopyObject().(T)
		err := reader.Get(ctx, key, child)
		if client.IgnoreNotFound(err) != nil {
			return child, err
		}
		exists := err == nil
		if exists && !metav1.IsControlledBy(child, bus) {
			return child, errNameTaken
		}
		before := child.DeepCopyObject()
		child.SetLabels(labels.Merge(child.GetLabels(), labels.Set{managedByLabel: name}))
		shape(child)
		if exists {
			if equality.Semantic.DeepEqual(before, child) {
				return child, nil
			}
			return child, r.client.Update(ctx, child)
		}
		child.SetNamespace(key.Namespace)
		child.SetName(key.Name)
		// Blocking would need the right to update eventbuses/finalizers on some clusters.
		if err := controllerutil.SetControllerReference(bus, child, r.client.Scheme(), controllerutil.WithBlockOwnerDeletion(false)); err != nil {
			return child, err
		}
		return child, r.client.Create(ctx, child)
	}
	child, err := try(r.client)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		child, err = try(r.live) // the cache is behind, or the object lacks our label
	}
	if err != nil {
		return child, fmt.Errorf("%s %s: %w", kindOf(child), key.Name, err)
	}
	return child, nil
}

// removeChildren deletes what belongs to bus, the servers before what they need.
func (r *reconciler) removeChildren(ctx context.Context, reader client.Reader, bus *v1alpha1.EventBus) error {
	key := childKey(bus)
	for _, child := range []client.Object{&appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Secret{}} {
		err := reader.Get(ctx, key, child)
		if err == nil && metav1.IsControlledBy(child, bus) {
			// The version is that of the object whose owner was checked.
			err = r.client.Delete(ctx, child, client.Preconditions{ResourceVersion: new(child.GetResourceVersion())})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete %s %s: %w", kindOf(child), key.Name, err)
		}
	}
	return nil
}

func kindOf(obj runtime.Object) string { return reflect.TypeOf(obj).Elem().Name() }
