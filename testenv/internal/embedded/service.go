package embedded

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// allocateAddresses makes each Service in a store hold its IP and node ports for as long as it has them.
func allocateAddresses(store *registry.Store) {
	allocator := builtin.NewAllocator()
	begin := func(service, old *corev1.Service, dryRun []string) (registry.FinishFunc, error) {
		if service.UID == "" { // an update need not name it
			service.UID = old.UID
		}
		if errs := allocator.Reserve(service, old); len(errs) > 0 {
			allocator.Keep(service.UID, &old.Spec)
			return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, service.Name, errs)
		}
		return func(_ context.Context, success bool) {
			if success && !dryrun.IsDryRun(dryRun) {
				old = service
			}
			allocator.Keep(service.UID, &old.Spec)
		}, nil
	}
	store.BeginCreate = func(_ context.Context, obj runtime.Object, opts *metav1.CreateOptions) (registry.FinishFunc, error) {
		return begin(obj.(*corev1.Service), &corev1.Service{}, opts.DryRun)
	}
	store.BeginUpdate = func(_ context.Context, obj, old runtime.Object, opts *metav1.UpdateOptions) (registry.FinishFunc, error) {
		return begin(obj.(*corev1.Service), old.(*corev1.Service), opts.DryRun)
	}
	store.AfterDelete = func(obj runtime.Object, opts *metav1.DeleteOptions) {
		if !dryrun.IsDryRun(opts.DryRun) {
			allocator.Keep(obj.(*corev1.Service).UID, &corev1.ServiceSpec{})
		}
	}
}
