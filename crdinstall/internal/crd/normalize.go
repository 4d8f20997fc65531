package crd

import (
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Normalize gives a manifest's spec the form in which the server returns it:
// defaults filled in, and empty optional fields left out. It spares unknown
// fields, so that the server sees them. An absent conversion stays absent, as
// that leaves it to others.
func (s Spec) Normalize() {
	omitEmpty(s, "preserveUnknownFields")

	names := jsonvalue.AsObject(s["names"])
	omitEmpty(names, "singular", "listKind", "shortNames", "categories")
	setDefault(names, "singular", strings.ToLower(jsonvalue.AsString(names["kind"])))
	setDefault(names, "listKind", jsonvalue.AsString(names["kind"])+"List")

	omitEmpty(jsonvalue.Dig(s, "conversion"), "webhook")
	if config := s.ClientConfig(); config != nil {
		config["caBundle"] = s.CABundle()
		omitEmpty(config, "caBundle")
		omitEmpty(jsonvalue.Dig(config, "service"))
		setDefault(jsonvalue.Dig(config, "service"), "port", int64(443))
	}

	for _, v := range s.Versions() {
		omitEmpty(v, "deprecated", "additionalPrinterColumns", "selectableFields")
		setDefault(v, "served", false)
		setDefault(v, "storage", false)
		omitEmpty(jsonvalue.Dig(v, "subresources"))
		omitEmpty(jsonvalue.Dig(v, "subresources", "scale"))
		for _, column := range jsonvalue.AsList(v["additionalPrinterColumns"]) {
			omitEmpty(jsonvalue.AsObject(column), "format", "description", "priority")
		}
		normalizeSchema(jsonvalue.Dig(v, "schema", "openAPIV3Schema"))
	}
}

func normalizeSchema(s jsonvalue.Object) {
	omitEmpty(s, "id", "$schema", "description", "type", "format", "title", "pattern", "enum", "required", "nullable",
		"exclusiveMaximum", "exclusiveMinimum", "uniqueItems", "allOf", "oneOf", "anyOf", "properties",
		"patternProperties", "dependencies", "definitions", "x-kubernetes-embedded-resource",
		"x-kubernetes-int-or-string", "x-kubernetes-list-map-keys", "x-kubernetes-validations")
	for key, value := range s {
		switch key {
		case "properties":
			for _, property := range jsonvalue.AsObject(value) {
				normalizeSchema(jsonvalue.AsObject(property))
			}
		case "items", "additionalProperties", "not":
			normalizeSchema(jsonvalue.AsObject(value))
		case "allOf", "oneOf", "anyOf":
			for _, branch := range jsonvalue.AsList(value) {
				normalizeSchema(jsonvalue.AsObject(branch))
			}
		case "x-kubernetes-validations":
			for _, rule := range jsonvalue.AsList(value) {
				omitEmpty(jsonvalue.AsObject(rule), "message", "messageExpression", "fieldPath")
			}
		case "externalDocs":
			omitEmpty(jsonvalue.AsObject(value), "description", "url")
		case "maximum", "minimum", "multipleOf":
			if n, ok := value.(int64); ok {
				s[key] = float64(n) // the server rounds them so
			}
		}
	}
}

// omitEmpty removes every null from o, and the given keys if they are empty.
func omitEmpty(o jsonvalue.Object, keys ...string) {
	for key, value := range o {
		if value == nil || jsonvalue.IsEmpty(value) && slices.Contains(keys, key) {
			delete(o, key)
		}
	}
}

func setDefault(o jsonvalue.Object, key string, value any) {
	if o != nil && o[key] == nil {
		o[key] = value
	}
}
