package embedded

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// scaleStore is the scale subresource of a workload.
type scaleStore struct{ store *registry.Store }

func (scaleStore) New() runtime.Object { return &autoscalingv1.Scale{} }

// Destroy does nothing: the storage belongs to the main resource.
func (scaleStore) Destroy() {}

func (scaleStore) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func (s scaleStore) Get(ctx context.Context, name string, opts *metav1.GetOptions) (runtime.Object, error) {
	workload, err := s.store.Get(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	return scaleOf(workload), nil
}

func (s scaleStore) Update(ctx context.Context, name string, update rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc, validate rest.ValidateObjectUpdateFunc, _ bool, opts *metav1.UpdateOptions) (runtime.Object, bool, error) {
	workload, _, err := s.store.Update(ctx, name, scaleUpdate{update}, rest.ValidateAllObjectFunc, func(ctx context.Context, obj, old runtime.Object) error {
		return validate(ctx, scaleOf(obj), scaleOf(old))
	}, false, opts)
	if err != nil {
		return nil, false, err
	}
	return scaleOf(workload), false, nil
}

// scaleUpdate turns the update of a Scale into one of its workload.
type scaleUpdate struct{ rest.UpdatedObjectInfo }

func (u scaleUpdate) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	workload := old.DeepCopyObject()
	meta := workload.(metav1.Object)
	owners := managedfields.NewScaleHandler(meta.GetManagedFields(), appsv1.SchemeGroupVersion,
		managedfields.ResourcePathMappings{appsv1.SchemeGroupVersion.String(): fieldpath.MakePathOrDie("spec", "replicas")})
	scale := scaleOf(workload)
	var err error
	if scale.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	updated, err := u.UpdatedObjectInfo.UpdatedObject(ctx, scale)
	if err != nil {
		return nil, err
	}
	scale = updated.(*autoscalingv1.Scale)
	entries, err := owners.ToParent(scale.ManagedFields)
	if err != nil {
		return nil, err
	}
	replicas, _, _ := replicasOf(workload)
	*replicas = scale.Spec.Replicas
	meta.SetResourceVersion(scale.ResourceVersion)
	meta.SetManagedFields(entries)
	return workload, nil
}

func replicasOf(workload runtime.Object) (wanted *int32, actual int32, _ *metav1.LabelSelector) {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
	case *appsv1.StatefulSet:
		return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
	}
	w := workload.(*appsv1.ReplicaSet)
	return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
}

func scaleOf(workload runtime.Object) *autoscalingv1.Scale {
	meta := workload.(metav1.Object)
	wanted, actual, selector := replicasOf(workload)
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUID(),
			ResourceVersion: meta.GetResourceVersion(), CreationTimestamp: meta.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: *wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: actual, Selector: metav1.FormatLabelSelector(selector)},
	}
}
