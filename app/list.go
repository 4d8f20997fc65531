package app

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/cachescope"
	"github.com/reconcilekit/reconcilekit/internal/served"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// eachLive calls f for each object of T on the server, whatever the cache selects.
func (a *App[T]) eachLive(ctx context.Context, f func(T) error) error {
	var empty runtime.Object = &unstructured.UnstructuredList{}
	if _, untyped := any(a.empty).(runtime.Unstructured); !untyped {
		var err error
		empty, err = a.mgr.GetScheme().New(listKind(a.gvk))
		if err != nil {
			return err
		}
	}
	err := a.eachReachable(ctx, a.gvk, empty, func(obj client.Object) error { return f(obj.(T)) })
	if apierrors.IsNotFound(err) && served.Uninstalled(ctx, a.mgr, a.gvk.GroupKind()) {
		return nil
	}
	return err
}

// eachReachable is eachListed for all namespaces or, if RBAC forbids that, for those in
// which the cache has the kind.
func (a *App[T]) eachReachable(ctx context.Context, kind schema.GroupVersionKind, empty runtime.Object, f func(client.Object) error) error {
	err := a.eachListed(ctx, kind, empty, metav1.NamespaceAll, f)
	namespaces := cachescope.Of(a.cache, kind, true)
	if _, all := namespaces[metav1.NamespaceAll]; !apierrors.IsForbidden(err) || all || len(namespaces) == 0 {
		return err
	}
	var errs []error
	for namespace := range namespaces {
		errs = append(errs, a.eachListed(ctx, kind, empty, namespace, f))
	}
	return errors.Join(errs...)
}

// eachListed calls f for each object of a kind in a namespace. empty is a list of the Go type to use.
func (a *App[T]) eachListed(ctx context.Context, kind schema.GroupVersionKind, empty runtime.Object, namespace string, f func(client.Object) error) error {
	pages := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
		defer cancel()
		list := empty.DeepCopyObject().(client.ObjectList)
		list.GetObjectKind().SetGroupVersionKind(listKind(kind))
		return list, a.mgr.GetAPIReader().List(ctx, list, &client.ListOptions{Namespace: namespace, Limit: page.Limit, Continue: page.Continue})
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error { return f(item.(client.Object)) })
	if err != nil {
		return fmt.Errorf("list %s: %w", kind.Kind, err)
	}
	return nil
}

func listKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}
