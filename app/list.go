package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/cachescope"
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
	if apierrors.IsNotFound(err) && a.kindIsGone(ctx) {
		return nil
	}
	return err
}

// kindIsGone tells a deleted CRD from one that serves T's objects under another version.
func (a *App[T]) kindIsGone(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
	defer cancel()
	server, err := discovery.NewDiscoveryClientForConfigAndClient(a.mgr.GetConfig(), a.mgr.GetHTTPClient())
	if err != nil {
		return false
	}
	_, lists, err := server.ServerGroupsAndResourcesWithContext(ctx)
	if failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err); partly {
		for gv := range failed {
			if gv.Group == a.gvk.Group {
				return false
			}
		}
	} else if err != nil {
		return false
	}
	return !slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
		return strings.HasPrefix(list.GroupVersion, a.gvk.Group+"/") &&
			slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == a.gvk.Kind })
	})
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
