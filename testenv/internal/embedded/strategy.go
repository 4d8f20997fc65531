package embedded

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// strategy tells upstream's registry how a built-in kind behaves.
type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind builtin.Kind
	opts Options
}

func (s strategy) PrepareForCreate(_ context.Context, obj runtime.Object) {
	s.kind.PrepareCreate(obj)
	if ns, ok := obj.(*corev1.Namespace); ok && s.opts.NamespaceController && !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func (s strategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	s.kind.PrepareUpdate(obj, old)
}

func (s strategy) Validate(_ context.Context, obj runtime.Object) field.ErrorList {
	return slices.Concat(builtin.ValidateName(obj), s.kind.ValidateFinalizers(obj), builtin.Validate(obj))
}

func (s strategy) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	return slices.Concat(s.kind.ValidateFinalizers(obj), builtin.Validate(obj), builtin.ValidateUpdate(obj, old))
}

func (s strategy) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	switch {
	case s.kind.Has(builtin.NoDependents):
		return rest.Unsupported
	case s.kind.Has(builtin.OrphansByDefault) && s.opts.GarbageCollector:
		return rest.OrphanDependents
	}
	return rest.DeleteDependents
}

func (strategy) CheckGracefulDelete(_ context.Context, obj runtime.Object, opts *metav1.DeleteOptions) bool {
	pod, ok := obj.(*corev1.Pod)
	if ok {
		opts.GracePeriodSeconds = new(builtin.GracePeriod(pod, opts.GracePeriodSeconds))
	}
	return ok
}

func (s strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set { return s.reset("status") }

func (s strategy) reset(name string) map[fieldpath.APIVersion]*fieldpath.Set {
	fields := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, gv := range s.kind.Versions() {
		fields[fieldpath.APIVersion(gv.String())] = fieldpath.NewSet(fieldpath.MakePathOrDie(name))
	}
	return fields
}

func (s strategy) NamespaceScoped() bool { return !s.kind.Has(builtin.ClusterScoped) }
func (s strategy) AllowCreateOnUpdate(context.Context) bool {
	return s.kind.Has(builtin.CreateOnUpdate)
}
func (s strategy) AllowUnconditionalUpdate(context.Context) bool {
	return !s.kind.Has(builtin.ConditionalUpdate)
}
func (strategy) Canonicalize(runtime.Object)                                      {}
func (strategy) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (strategy) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

// statusStrategy is that of the status subresource.
type statusStrategy struct{ strategy }

func (statusStrategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	builtin.PrepareStatusUpdate(obj, old)
}

func (statusStrategy) AllowCreateOnUpdate(context.Context) bool { return false }

func (s statusStrategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.reset("spec")
}
