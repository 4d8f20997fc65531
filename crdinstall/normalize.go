package crdinstall

import (
	"slices"
	"strings"
)

// normalize gives a manifest's spec the form in which the server returns it:
// defaults filled in, and empty optional fields left out. It spares unknown
// fields, so that the server sees them.
func normalize(s spec) {
	omitEmpty(s, "preserveUnknownFields")

	names := asObject(s["names"])
	omitEmpty(names, "singular", "listKind", "shortNames", "categories")
	setDefault(names, "singular", strings.ToLower(asString(names["kind"])))
	setDefault(names, "listKind", asString(names["kind"])+"List")

	setDefault(s, "conversion", object{"strategy": "None"})
	omitEmpty(dig(s, "conversion"), "webhook")
	if config := s.clientConfig(); config != nil {
		config["caBundle"] = s.caBundle()
		omitEmpty(config, "caBundle")
		omitEmpty(dig(config, "service"))
		setDefault(dig(config, "service"), "port", int64(443))
	}

	for _, v := range s.versions() {
		omitEmpty(v, "deprecated", "additionalPrinterColumns", "selectableFields")
		setDefault(v, "served", false)
		setDefault(v, "storage", false)
		omitEmpty(dig(v, "subresources"))
		omitEmpty(dig(v, "subresources", "scale"))
		for _, column := range asList(v["additionalPrinterColumns"]) {
			omitEmpty(asObject(column), "format", "description", "priority")
		}
		normalizeSchema(dig(v, "schema", "openAPIV3Schema"))
	}
}

func normalizeSchema(s object) {
	omitEmpty(s, "id", "$schema", "description", "type", "format", "title", "pattern", "enum", "required", "nullable",
		"exclusiveMaximum", "exclusiveMinimum", "uniqueItems", "allOf", "oneOf", "anyOf", "properties",
		"patternProperties", "dependencies", "definitions", "x-kubernetes-embedded-resource",
		"x-kubernetes-int-or-string", "x-kubernetes-list-map-keys", "x-kubernetes-validations")
	for key, value := range s {
		switch key {
		case "properties":
			for _, property := range asObject(value) {
				normalizeSchema(asObject(property))
			}
		case "items", "additionalProperties", "not":
			normalizeSchema(asObject(value))
		case "allOf", "oneOf", "anyOf":
			for _, branch := range asList(value) {
				normalizeSchema(asObject(branch))
			}
		case "x-kubernetes-validations":
			for _, rule := range asList(value) {
				omitEmpty(asObject(rule), "message", "messageExpression", "fieldPath")
			}
		case "externalDocs":
			omitEmpty(asObject(value), "description", "url")
		case "maximum", "minimum", "multipleOf":
			if n, ok := value.(int64); ok {
				s[key] = float64(n) // the server rounds them so
			}
		}
	}
}

// omitEmpty removes every null from o, and the given keys if they are empty.
func omitEmpty(o object, keys ...string) {
	for key, value := range o {
		if value == nil || isEmpty(value) && slices.Contains(keys, key) {
			delete(o, key)
		}
	}
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case object:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == "" || value == false || value == int64(0)
}

func setDefault(o object, key string, value any) {
	if o != nil && o[key] == nil {
		o[key] = value
	}
}
