package hold

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// Scan checks the held objects that exist, appear or are deleted. Unlike an informer it keeps none.
type Scan struct {
	Holder    *Holder
	Client    client.WithWatch
	Kind      schema.GroupVersionKind
	Namespace string

	reached string // a resourceVersion
}

// Continue returns when a watch ends. It lists first, unless the last call has succeeded.
func (s *Scan) Continue(ctx context.Context) (err error) {
	if s.reached == "" {
		err = s.list(ctx)
	}
	if err == nil {
		err = s.watch(ctx)
	}
	if err != nil {
		s.reached = "" // it may have expired
	}
	return err
}

func (s *Scan) list(ctx context.Context) error {
	for next := ""; ; {
		page := s.newList()
		ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
		err := s.Client.List(ctx, page, &client.ListOptions{Namespace: s.Namespace, Limit: 500, Continue: next})
		cancel()
		for i := range page.Items {
			s.found(&page.Items[i])
		}
		s.reached, next = page.ResourceVersion, page.Continue
		if err != nil || next == "" {
			return err
		}
	}
}

func (s *Scan) watch(ctx context.Context) error {
	w, err := s.Client.Watch(ctx, s.newList(), &client.ListOptions{Namespace: s.Namespace, Raw: &metav1.ListOptions{ResourceVersion: s.reached, AllowWatchBookmarks: true}})
	if err != nil {
		return err
	}
	defer w.Stop()
	for e := range w.ResultChan() {
		obj, ok := e.Object.(metav1.Object)
		if !ok {
			return apierrors.FromObject(e.Object)
		}
		s.reached = obj.GetResourceVersion()
		if e.Type == watch.Added || e.Type == watch.Modified && obj.GetDeletionTimestamp() != nil {
			s.found(obj)
		}
	}
	return nil
}

func (s *Scan) found(obj metav1.Object) {
	if s.Holder.isHeld(obj) {
		s.Holder.Check(handler.Ref{Kind: s.Kind.GroupKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()})
	}
}

func (s *Scan) newList() *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(s.Kind.GroupVersion().WithKind(s.Kind.Kind + "List"))
	return list
}
