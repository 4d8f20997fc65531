package crdinstall

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// shape is what a schema lets be stored at one place in an object, by the
// rules of the server's pruning.
type shape struct {
	schema   object // nil below the last declared field
	preserve bool   // undeclared fields stay
	resource bool   // apiVersion, kind and metadata stay
}

func shapeOf(schema object) shape {
	return shape{schema, isTrue(schema["x-kubernetes-preserve-unknown-fields"]), isTrue(schema["x-kubernetes-embedded-resource"])}
}

// shape returns the shape of a whole object of the named version.
func (s spec) shape(version string) shape {
	if isTrue(s["preserveUnknownFields"]) {
		return shape{preserve: true}
	}
	root := shapeOf(dig(s.version(version), "schema", "openAPIV3Schema"))
	root.resource = true
	return root
}

// field returns the shape of a member, or false if it is pruned.
func (s shape) field(key string) (shape, bool) {
	if s.resource && (key == "apiVersion" || key == "kind" || key == "metadata") {
		return shape{preserve: true}, true
	}
	if property := dig(s.schema, "properties", key); property != nil {
		return shapeOf(property), true
	}
	if additional := s.schema["additionalProperties"]; additional != nil {
		return shapeOf(asObject(additional)), additional != false
	}
	return shape{preserve: true}, s.preserve
}

func (s shape) item() shape {
	item := shapeOf(dig(s.schema, "items"))
	item.preserve = item.preserve || s.preserve
	return item
}

// admits reports whether value is of the declared type.
func (s shape) admits(value any) bool {
	declared, intOrString := asString(s.schema["type"]), isTrue(s.schema["x-kubernetes-int-or-string"])
	if value == nil {
		return s.schema == nil || isTrue(s.schema["nullable"])
	}
	if declared == "" && !intOrString {
		return true
	}
	switch v := value.(type) {
	case object:
		return declared == "object"
	case []any:
		return declared == "array"
	case bool:
		return declared == "boolean"
	case string:
		return declared == "string" || intOrString
	case float64:
		if v != math.Trunc(v) {
			return declared == "number"
		}
	}
	return declared == "integer" || declared == "number" || intOrString
}

// narrows reports whether any value that fits from could lose something under to.
func narrows(from, to shape) bool {
	if to.schema == nil && (to.preserve || from.schema == nil) {
		return from.preserve && !to.preserve
	}
	for _, value := range []any{nil, false, "", int64(0), 0.5, object{}, []any{}} {
		if from.admits(value) && !to.admits(value) {
			return true
		}
	}
	if from.admits([]any{}) && narrows(from.item(), to.item()) {
		return true
	}
	if !from.admits(object{}) {
		return false
	}
	const undeclared = "\x00"
	keys := []string{undeclared, "apiVersion", "kind", "metadata"}
	keys = slices.AppendSeq(slices.AppendSeq(keys, maps.Keys(dig(from.schema, "properties"))), maps.Keys(dig(to.schema, "properties")))
	slices.Sort(keys)
	return slices.ContainsFunc(slices.Compact(keys), func(key string) bool {
		before, stored := from.field(key)
		after, kept := to.field(key)
		return stored && (!kept || narrows(before, after))
	})
}

// loss is a field that a new schema prunes or gives another type.
type loss struct {
	path    string
	retyped bool
}

// losses reports what value, which was read under from, loses under to.
func losses(path string, value any, from, to shape, report func(loss)) {
	if to.schema == nil && to.preserve || from.isDefault(value) {
		return
	}
	if from.admits(value) && !to.admits(value) {
		report(loss{path, value != nil})
		return
	}
	for _, item := range asList(value) {
		losses(path+"[*]", item, from.item(), to.item(), report)
	}
	for key, member := range asObject(value) {
		before, _ := from.field(key)
		if after, kept := to.field(key); kept {
			losses(joinPath(path, key), member, before, after, report)
		} else if !before.isDefault(member) {
			report(loss{path: joinPath(path, key)})
		}
	}
}

// isDefault reports whether the server would show value had it never been set.
func (s shape) isDefault(value any) bool {
	def := s.schema["default"]
	return def != nil && equal(value, s.defaulted(runtime.DeepCopyJSONValue(def)))
}

// defaulted fills the defaults into value.
func (s shape) defaulted(value any) any {
	if o := asObject(value); o != nil {
		for key, property := range dig(s.schema, "properties") {
			setDefault(o, key, runtime.DeepCopyJSONValue(asObject(property)["default"]))
		}
		omitEmpty(o)
		for key, member := range o {
			field, _ := s.field(key)
			field.defaulted(member)
		}
	}
	for _, item := range asList(value) {
		s.item().defaulted(item)
	}
	return value
}
