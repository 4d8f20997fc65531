package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// namespaceAdmission is the NamespaceLifecycle plugin on live reads. Upstream's
// reads a cache, and sleeps 50 ms for each namespace that it lacks.
type namespaceAdmission struct {
	stores stores
	// finalized is false if namespaces go at once. What they held stays writable.
	finalized bool
}

func (*namespaceAdmission) Handles(op admission.Operation) bool { return op != admission.Connect }

func (n *namespaceAdmission) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	op := a.GetOperation()
	if a.GetResource().GroupResource() == corev1.Resource("namespaces") {
		if op == admission.Delete && slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}, a.GetName()) {
			return apierrors.NewForbidden(corev1.Resource("namespaces"), a.GetName(), errors.New("this namespace may not be deleted"))
		}
		return nil
	}
	if a.GetNamespace() == "" || op == admission.Delete || op == admission.Update && !n.finalized {
		return nil
	}
	ns, err := n.stores["namespaces"].Get(request.WithNamespace(ctx, ""), a.GetNamespace(), &metav1.GetOptions{})
	if apierrors.IsNotFound(err) { // the store's error names the resource of the request
		return apierrors.NewNotFound(corev1.Resource("namespaces"), a.GetNamespace())
	}
	if err != nil || op != admission.Create || ns.(*corev1.Namespace).DeletionTimestamp == nil {
		return err
	}
	refusal := apierrors.NewForbidden(a.GetResource().GroupResource(), a.GetName(),
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", a.GetNamespace()))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: fmt.Sprintf("namespace %s is being terminated", a.GetNamespace()),
	}}
	return refusal
}

// namespaceStore keeps a deleted namespace while its spec has finalizers.
type namespaceStore struct{ mainStore }

// newNamespaceStores returns the main resource and the finalize subresource.
func newNamespaceStores(main mainStore, s strategy) (rest.Storage, rest.Storage) {
	main.ShouldDeleteDuringUpdate = func(_ context.Context, _ string, obj, _ runtime.Object) bool {
		return len(obj.(*corev1.Namespace).Spec.Finalizers) == 0
	}
	finalize := *main.Store
	finalize.UpdateStrategy = finalizeStrategy{s}
	return namespaceStore{main}, statusStore{&finalize}
}

func (s namespaceStore) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, opts *metav1.DeleteOptions) (runtime.Object, bool, error) {
	ns, err := edit(ctx, s.Store, name, opts, func(ns *corev1.Namespace) error {
		err := validate(ctx, ns)
		if ns.DeletionTimestamp == nil {
			ns.DeletionTimestamp, ns.Status.Phase = new(metav1.Now()), corev1.NamespaceTerminating
		}
		return err
	})
	if err != nil || len(ns.Spec.Finalizers) > 0 {
		return ns, false, err
	}
	return s.Store.Delete(ctx, name, rest.ValidateAllObjectFunc, &metav1.DeleteOptions{DryRun: opts.DryRun})
}

// DeleteCollection is refused, as by a cluster.
func (s namespaceStore) DeleteCollection(context.Context, rest.ValidateObjectFunc, *metav1.DeleteOptions, *metainternalversion.ListOptions) (runtime.Object, error) {
	return nil, apierrors.NewMethodNotSupported(s.DefaultQualifiedResource, "deletecollection")
}

// finalizeStrategy is the only way to change a namespace's spec.
type finalizeStrategy struct{ strategy }

func (finalizeStrategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	obj.(*corev1.Namespace).Status = old.(*corev1.Namespace).Status
}
