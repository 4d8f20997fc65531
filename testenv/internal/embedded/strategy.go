package embedded

import (
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// strategy keeps the spec and status of a built-in kind apart, and counts its
// generations. It validates nothing; the registry still checks the metadata.
type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind   kind
	opts   Options
	status bool // for the status subresource
}

func member(obj runtime.Object, name string) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName(name)
}

func (s strategy) PrepareForCreate(_ context.Context, obj runtime.Object) {
	if status := member(obj, "Status"); status.IsValid() {
		status.SetZero()
	}
	if s.kind.generation {
		obj.(metav1.Object).SetGeneration(1)
	}
	if ns, ok := obj.(*corev1.Namespace); ok && s.opts.NamespaceController && !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
	normalize(obj)
}

func (s strategy) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	kept := "Status"
	if s.status {
		kept = "Spec"
	}
	if m := member(obj, kept); m.IsValid() {
		m.Set(member(old, kept))
	}
	if ns, ok := obj.(*corev1.Namespace); ok {
		ns.Spec = old.(*corev1.Namespace).Spec
	}
	if s.kind.generation && !equality.Semantic.DeepEqual(member(obj, "Spec").Interface(), member(old, "Spec").Interface()) {
		obj.(metav1.Object).SetGeneration(old.(metav1.Object).GetGeneration() + 1)
	}
	normalize(obj)
}

func (s strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	reset := "status"
	if s.status {
		reset = "spec"
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{
		fieldpath.APIVersion(s.kind.gv.String()): fieldpath.NewSet(fieldpath.MakePathOrDie(reset)),
	}
}

func (s strategy) NamespaceScoped() bool                                   { return !s.kind.cluster }
func (strategy) AllowCreateOnUpdate(context.Context) bool                  { return false }
func (strategy) AllowUnconditionalUpdate(context.Context) bool             { return true }
func (strategy) Canonicalize(runtime.Object)                               {}
func (strategy) Validate(context.Context, runtime.Object) field.ErrorList  { return nil }
func (strategy) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }
func (strategy) ValidateUpdate(_ context.Context, _, _ runtime.Object) field.ErrorList {
	return nil
}
func (strategy) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }
