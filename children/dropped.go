package children

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
)

// The server accepts an apply that drops one of these fields, and puts it back.

// staleAccountFields returns the stored fields that would bring back a Pod's earlier
// service account. The server copies serviceAccountName and the deprecated
// serviceAccount to each other, and the first wins.
func (d *document) staleAccountFields() []fieldpath.Path {
	entries, manager := d.child.entries(), d.child.applier.manager
	for _, spec := range [][]string{{"spec"}, {"template", "spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
		set := func(name string) bool {
			_, found, _ := unstructured.NestedFieldNoCopy(d.body.Object, append(spec, name)...)
			return found
		}
		name, alias := append(slices.Clip(spec), "serviceAccountName"), append(slices.Clip(spec), "serviceAccount")
		switch {
		case !d.child.kind.builtIn() || !set("containers") || set("serviceAccountName") || d.item.handsOver(name...) || d.item.handsOver(alias...):
		case set("serviceAccount"):
			return []fieldpath.Path{fields.PathOf(name)}
		case (entries.Owns(manager, name...) || entries.Owns(manager, alias...)) && !entries.Without(manager).OwnedByAny(name...):
			return []fieldpath.Path{fields.PathOf(name), fields.PathOf(alias)}
		}
	}
	return nil
}

// requireAddress fails if doc asks for a Service with an address, and the stored one is headless.
func (d *document) requireAddress(ctx context.Context, doc map[string]any) error {
	if d.child.key.Kind != (schema.GroupKind{Kind: "Service"}) {
		return nil
	}
	spec, _ := doc["spec"].(map[string]any)
	needed := spec["type"] == string(corev1.ServiceTypeNodePort) || spec["type"] == string(corev1.ServiceTypeLoadBalancer)
	for _, name := range []string{"clusterIP", "clusterIPs"} {
		if spec[name] != nil || spec["type"] == string(corev1.ServiceTypeExternalName) {
			return nil
		}
		needed = needed || d.child.entries().Owns(d.child.applier.manager, "spec", name)
	}
	if !needed {
		return nil
	}
	stored, err := d.child.contents(ctx)
	if address, _, _ := unstructured.NestedString(stored, "spec", "clusterIP"); address == corev1.ClusterIPNone {
		return &ImmutableError{Fields: []string{"spec.clusterIP"}, Err: errors.New("a headless Service cannot get an address")}
	}
	return err
}
