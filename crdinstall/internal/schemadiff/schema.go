// Package schemadiff says what a change of schema does to stored objects. It
// makes no request.
//
// [Change.Narrows] compares the schemas alone, and errs towards yes: it only
// decides whether objects must be read. [Change.Losses] judges an object, with
// the API server's own pruning, coercion and defaulting.
package schemadiff

import (
	"math"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Schema is the schema of one version of a CRD.
type Schema struct {
	shipped   jsonvalue.Object
	root      *structural.Structural
	validator func() (validator, error)
}

// Of returns the schema of the named version.
func Of(spec crd.Spec, version string) *Schema {
	shipped := jsonvalue.Dig(spec.Version(version), "schema", "openAPIV3Schema")
	s := &Schema{shipped, convert(shipped), lazyValidator(shipped)}
	if jsonvalue.IsTrue(spec["preserveUnknownFields"]) {
		s.root = &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
	}
	return s
}

// convert takes what decides how a value is stored, and leaves out validation.
func convert(schema jsonvalue.Object) *structural.Structural {
	s := &structural.Structural{Properties: map[string]structural.Structural{}}
	s.Type, s.Nullable, s.Default.Object = jsonvalue.AsString(schema["type"]), jsonvalue.IsTrue(schema["nullable"]), schema["default"]
	s.XPreserveUnknownFields = jsonvalue.IsTrue(schema["x-kubernetes-preserve-unknown-fields"])
	s.XEmbeddedResource = jsonvalue.IsTrue(schema["x-kubernetes-embedded-resource"])
	s.XIntOrString = jsonvalue.IsTrue(schema["x-kubernetes-int-or-string"])
	for name, property := range jsonvalue.Dig(schema, "properties") {
		s.Properties[name] = *convert(jsonvalue.AsObject(property))
	}
	if items := jsonvalue.Dig(schema, "items"); items != nil {
		s.Items = convert(items)
	}
	switch additional := schema["additionalProperties"].(type) {
	case bool:
		s.AdditionalProperties = &structural.StructuralOrBool{Bool: additional}
	case jsonvalue.Object:
		s.AdditionalProperties = &structural.StructuralOrBool{Structural: convert(additional), Bool: true}
	}
	return s
}

// read returns what the server makes of a stored object under s.
func (s *Schema) read(object any) any {
	object = runtime.DeepCopyJSONValue(object)
	pruning.Prune(object, s.root, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.root)
	_ = objectmeta.Coerce(nil, object, s.root, false, true) // it drops what is malformed, and does not fail
	defaulting.Default(object, s.root)
	return object
}

// shape is what a schema lets be stored at one place in an object.
type shape struct {
	schema   *structural.Structural // nil below the last declared field
	pruned   bool                   // nothing is stored here
	preserve bool                   // undeclared fields stay
	metadata bool                   // an embedded resource's, so only ObjectMeta's fields stay
}

func shapeOf(s *structural.Structural) shape {
	return shape{schema: s, preserve: s != nil && s.XPreserveUnknownFields}
}

func isTypeOrMetadata(key string) bool {
	return key == "apiVersion" || key == "kind" || key == "metadata"
}

func (s shape) embedded() bool { return s.schema != nil && s.schema.XEmbeddedResource }

func (s shape) properties() map[string]structural.Structural {
	if s.schema == nil {
		return nil
	}
	return s.schema.Properties
}

func (s shape) isMap() bool { return s.schema != nil && s.schema.AdditionalProperties != nil }

func (s shape) field(key string) shape {
	switch property, declared := s.properties()[key]; {
	case s.embedded() && key == "metadata":
		return shape{schema: &structural.Structural{Generic: structural.Generic{Type: "object"}}, preserve: true, metadata: true}
	case s.embedded() && isTypeOrMetadata(key):
		return shape{schema: &structural.Structural{Generic: structural.Generic{Type: "string"}}}
	case declared:
		return shapeOf(&property)
	case s.isMap():
		return shapeOf(s.schema.AdditionalProperties.Structural)
	}
	return shape{preserve: s.preserve, pruned: !s.preserve}
}

func (s shape) item() shape {
	if s.schema == nil {
		return s
	}
	item := shapeOf(s.schema.Items)
	item.preserve = item.preserve || s.preserve
	return item
}

// admits reports whether value is of the declared type.
func (s shape) admits(value any) bool {
	if s.schema == nil {
		return true
	}
	declared, intOrString := s.schema.Type, s.schema.XIntOrString
	if value == nil {
		return s.schema.Nullable
	}
	if declared == "" && !intOrString {
		return true
	}
	switch v := value.(type) {
	case jsonvalue.Object:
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

// isDefault reports whether the server would show value had it never been set.
func (s shape) isDefault(value any) bool {
	if s.schema == nil || s.schema.Default.Object == nil {
		return false
	}
	def := runtime.DeepCopyJSONValue(s.schema.Default.Object)
	defaulting.Default(def, s.schema)
	return jsonvalue.Equal(value, def)
}
