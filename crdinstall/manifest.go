package crdinstall

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	crdKind       = "CustomResourceDefinition"
	crdAPIVersion = apiextensionsv1.GroupName + "/v1"
)

// manifest is one CRD as shipped, in the form in which the server would store it.
type manifest struct {
	origin              origin
	name                string
	labels, annotations map[string]string
	finalizers          []string
	spec                spec
	// rest is the document without the fields above and those that the server
	// sets. It carries unknown fields to the server, which judges them.
	rest object
}

func (m *manifest) outline() object {
	return outline(m.labels, m.annotations, m.finalizers, m.spec)
}

// outline arranges what a manifest decides for [diff].
func outline(labels, annotations map[string]string, finalizers []string, s spec) object {
	values := func(in map[string]string) object {
		out := make(object, len(in))
		for key, value := range in {
			out[key] = value
		}
		return out
	}
	return object{
		"metadata": object{"labels": values(labels), "annotations": values(annotations), "finalizers": strings.Join(finalizers, " ")},
		"spec":     object(s),
	}
}

// findings sorts documents into CRDs, other things and faults.
type findings struct {
	crds    []*manifest
	skipped []string
	errs    []error
}

func (f *findings) add(at origin, value any) {
	doc := asObject(value)
	kind, apiVersion := asString(doc["kind"]), asString(doc["apiVersion"])
	switch {
	case len(asList(value)) > 0:
		for _, item := range asList(value) {
			f.add(at, item)
		}
	case kind == crdKind+"List":
		// The server may leave the type off the items of a typed list.
		for _, item := range asList(doc["items"]) {
			typed := object{"apiVersion": apiVersion, "kind": crdKind}
			maps.Copy(typed, asObject(item))
			f.add(at, typed)
		}
	case kind == "List":
		f.add(at, doc["items"])
	case kind == crdKind || strings.HasPrefix(apiVersion, apiextensionsv1.GroupName+"/"):
		if m, err := newManifest(at, doc); err != nil {
			f.errs = append(f.errs, at.errorf("%w", err))
		} else {
			f.crds = append(f.crds, m)
		}
	case kind == "":
		f.skipped = append(f.skipped, fmt.Sprintf("%s: no kind", at))
	default:
		f.skipped = append(f.skipped, fmt.Sprintf("%s: kind %s", at, kind))
	}
}

// newManifest takes doc over, and changes it.
func newManifest(at origin, doc object) (*manifest, error) {
	meta := asObject(doc["metadata"])
	m := &manifest{origin: at, name: asString(meta["name"]), spec: asObject(doc["spec"]), rest: doc}
	switch {
	case isTemplate(doc):
		return nil, errTemplate
	case doc["apiVersion"] == apiextensionsv1.GroupName+"/v1beta1":
		return nil, fmt.Errorf("%s uses %s, which Kubernetes removed in 1.22; convert it to %s", m.name, doc["apiVersion"], crdAPIVersion)
	case doc["apiVersion"] != crdAPIVersion || doc["kind"] != crdKind:
		return nil, fmt.Errorf("apiVersion is %q and kind is %q; set them to %s and %s", asString(doc["apiVersion"]), asString(doc["kind"]), crdAPIVersion, crdKind)
	}
	if err := m.checkShape(); err != nil {
		return nil, err
	}
	var labelErr, annotationErr error
	m.labels, labelErr = stringMap(meta, "labels")
	m.annotations, annotationErr = stringMap(meta, "annotations")
	if err := errors.Join(labelErr, annotationErr); err != nil {
		return nil, err
	}
	delete(m.annotations, "kubectl.kubernetes.io/last-applied-configuration")
	delete(m.annotations, ReleaseAnnotation)
	for _, f := range asList(meta["finalizers"]) {
		if name := asString(f); name != apiextensionsv1.CustomResourceCleanupFinalizer {
			m.finalizers = append(m.finalizers, name)
		}
	}
	for _, key := range []string{
		"labels", "annotations", "finalizers", "namespace", "uid", "resourceVersion", "generation", "selfLink",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "ownerReferences",
	} {
		delete(meta, key)
	}
	delete(doc, "spec")
	delete(doc, "status")
	normalize(m.spec)
	return m, nil
}

// checkShape checks what this package relies on. The server checks the rest.
func (m *manifest) checkShape() error {
	names := m.spec.names()
	var missing string
	switch {
	case m.spec.group() == "":
		missing = "spec.group"
	case names.plural == "":
		missing = "spec.names.plural"
	case names.kind == "":
		missing = "spec.names.kind"
	case len(m.spec.versions()) == 0:
		missing = "spec.versions"
	}
	if missing != "" {
		return fmt.Errorf("%q lacks %s; add it or, if this is a kustomize patch, load the output of kustomize build", m.name, missing)
	}
	if want := names.plural + "." + m.spec.group(); m.name != want {
		return fmt.Errorf("metadata.name is %q; set it to %q, the plural and the group", m.name, want)
	}
	if faults := validation.IsDNS1123Subdomain(m.name); len(faults) > 0 {
		return fmt.Errorf("metadata.name %q is not valid; correct it: %s", m.name, faults[0])
	}
	storage := 0
	for _, v := range m.spec.versions() {
		if faults := validation.IsDNS1035Label(v.name()); len(faults) > 0 {
			return fmt.Errorf("%s: version name %q is not valid; correct it: %s", m.name, v.name(), faults[0])
		}
		if isTrue(v["storage"]) {
			storage++
		}
	}
	if storage != 1 {
		return fmt.Errorf("%s has %d storage versions; set storage: true on exactly one", m.name, storage)
	}
	return nil
}

func stringMap(meta object, field string) (map[string]string, error) {
	if meta[field] != nil && asObject(meta[field]) == nil {
		return nil, fmt.Errorf("metadata.%s is not a map; write it as key: value lines", field)
	}
	out := map[string]string{}
	for key, value := range asObject(meta[field]) {
		text, ok := value.(string)
		if !ok && value != nil {
			return nil, fmt.Errorf("metadata.%s.%s is %v, not a string; put it in quotes", field, key, value)
		}
		out[key] = text
	}
	return out, nil
}

// isTemplate finds a template that parses as YAML, by braces in a place where
// they cannot be meant. In a schema they can, and in an annotation too, unless
// they speak of Helm's own values.
func isTemplate(doc object) bool {
	braces := func(s string) bool { return strings.Contains(s, "{{") }
	helm := func(s string) bool {
		return braces(s) && regexp.MustCompile(`\{\{-? *(\$?\.(Values|Release|Chart)\b|(include|template|tpl) )`).MatchString(s)
	}
	meta := asObject(doc["metadata"])
	annotations := with(asObject(meta["annotations"]), nil, "kubectl.kubernetes.io/last-applied-configuration")
	return anyString([]any{doc["apiVersion"], meta["name"], meta["labels"], with(asObject(doc["spec"]), nil, "versions")}, braces) ||
		anyString(annotations, helm)
}

func anyString(value any, match func(string) bool) bool {
	switch v := value.(type) {
	case string:
		return match(v)
	case object:
		return anyString(slices.Collect(maps.Values(v)), match)
	}
	return slices.ContainsFunc(asList(value), func(item any) bool { return anyString(item, match) })
}
