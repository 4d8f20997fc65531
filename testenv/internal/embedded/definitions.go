package embedded

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/utils/ptr"
	mergeschema "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// openAPIDefinitions adds kinds to the definitions of the CRD server. Their
// published schemas are generated inside k8s.io/kubernetes, so these are
// derived from the Go types, whose tags say how a strategic merge patch treats
// a list, and from client-go's schema, which says how an apply does.
func openAPIDefinitions(kinds []builtin.Kind) (common.GetOpenAPIDefinitions, error) {
	sample, err := applyconfigurations.NewTypeConverter(scheme.Scheme).ObjectToTyped(&corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}})
	if err != nil {
		return nil, err
	}
	return func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		d := definer{ref: ref, defs: generated.GetOpenAPIDefinitions(ref), merge: sample.Schema()}
		d.schema(reflect.TypeFor[autoscalingv1.Scale]())
		d.schema(reflect.TypeFor[autoscalingv1.HorizontalPodAutoscalerList]())
		d.schema(reflect.TypeFor[corev1.Binding]())
		d.schema(reflect.TypeFor[policyv1.Eviction]())
		for _, k := range kinds {
			d.schema(reflect.TypeOf(k.Object))
			d.schema(reflect.TypeOf(k.List))
		}
		return d.defs
	}, nil
}

type definer struct {
	ref   common.ReferenceCallback
	defs  map[string]common.OpenAPIDefinition
	merge *mergeschema.Schema // of every built-in kind
}

// schema describes t, defining the structs that it meets.
func (d definer) schema(t reflect.Type) *spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return d.schema(t.Elem())
	case reflect.String:
		return spec.StringProperty()
	case reflect.Bool:
		return spec.BoolProperty()
	case reflect.Map:
		return spec.MapProperty(d.schema(t.Elem()))
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return spec.StrFmtProperty("byte")
		}
		return spec.ArrayProperty(d.schema(t.Elem()))
	case reflect.Struct:
		name := util.GetCanonicalTypeName(reflect.New(t).Interface())
		if _, ok := d.defs[name]; !ok {
			s := spec.Schema{} // a type with its own encoding, such as a quantity, may be anything
			if !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
				s.Type, s.Properties = []string{"object"}, d.properties(t)
				d.addMergeRules(name, &s)
			}
			d.defs[name] = common.OpenAPIDefinition{Schema: s, Dependencies: dependencies(t)}
		}
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: d.ref(name)}}
	default:
		return spec.Int64Property()
	}
}

func (d definer) properties(t reflect.Type) map[string]spec.Schema {
	props := map[string]spec.Schema{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" {
			maps.Copy(props, d.properties(f.Type))
			continue
		}
		s := d.schema(f.Type)
		if strategy := f.Tag.Get("patchStrategy"); strategy != "" {
			s.AddExtension("x-kubernetes-patch-strategy", strategy)
		}
		if key := f.Tag.Get("patchMergeKey"); key != "" {
			s.AddExtension("x-kubernetes-patch-merge-key", key)
		}
		props[name] = *s
	}
	return props
}

// addMergeRules says how an apply merges the named struct and its fields.
func (d definer) addMergeRules(name string, s *spec.Schema) {
	rules, ok := d.merge.FindNamedType(name)
	if !ok || rules.Map == nil {
		return
	}
	if rules.Map.ElementRelationship == mergeschema.Atomic {
		s.AddExtension("x-kubernetes-map-type", "atomic")
	}
	for _, f := range rules.Fields {
		property, inlined := s.Properties[f.Name], f.Type.Inlined
		switch {
		case inlined.Scalar != nil:
			property.Default = f.Default // a list's key may be left to it
		case inlined.Map != nil && inlined.Map.ElementRelationship == mergeschema.Atomic, ptr.Deref(f.Type.ElementRelationship, "") == mergeschema.Atomic:
			property.AddExtension("x-kubernetes-map-type", "atomic")
		case inlined.List == nil:
		case inlined.List.ElementRelationship == mergeschema.Atomic:
			property.AddExtension("x-kubernetes-list-type", "atomic")
		case len(inlined.Keys) == 0:
			property.AddExtension("x-kubernetes-list-type", "set")
		default:
			var keys []any // as if decoded from JSON, which upstream expects
			for _, key := range inlined.Keys {
				keys = append(keys, key)
			}
			property.AddExtension("x-kubernetes-list-type", "map")
			property.AddExtension("x-kubernetes-list-map-keys", keys)
		}
		s.Properties[f.Name] = property
	}
}

// dependencies names the structs that the properties of t refer to.
func dependencies(t reflect.Type) []string {
	var names []string
	for f := range t.Fields() {
		elem := f.Type
		for elem.Kind() == reflect.Pointer || elem.Kind() == reflect.Slice || elem.Kind() == reflect.Map {
			elem = elem.Elem()
		}
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case elem.Kind() != reflect.Struct:
		case name != "":
			names = append(names, util.GetCanonicalTypeName(reflect.New(elem).Interface()))
		case f.Anonymous:
			names = append(names, dependencies(elem)...)
		}
	}
	return names
}
