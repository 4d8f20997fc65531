package embedded

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// openAPIDefinitions adds kinds to the definitions of the CRD server. Their
// published schemas are generated inside k8s.io/kubernetes, so these are
// derived from the Go types, whose tags say how lists merge.
func openAPIDefinitions(kinds []kind) common.GetOpenAPIDefinitions {
	return func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		d := definer{ref: ref, defs: generated.GetOpenAPIDefinitions(ref)}
		for _, k := range kinds {
			d.schema(reflect.TypeOf(k.object))
			d.schema(reflect.TypeOf(k.list))
		}
		return d.defs
	}
}

type definer struct {
	ref  common.ReferenceCallback
	defs map[string]common.OpenAPIDefinition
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
			if key == "port" || key == "containerPort" || key == "topologyKey" {
				s.AddExtension("x-kubernetes-list-type", "atomic") // the key alone is not unique
			}
		}
		props[name] = *s
	}
	return props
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
