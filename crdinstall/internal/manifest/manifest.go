package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/internal/document"
)

// Manifest is one CRD as shipped, in the form in which the server would store it.
type Manifest struct {
	Origin document.Origin
	Name   string
	crd.Content
	// Rest is the document without its Content and the fields that the server
	// sets. It carries unknown fields to the server, which judges them.
	Rest jsonvalue.Object
}

// newManifest takes doc over, and changes it.
func newManifest(at document.Origin, doc jsonvalue.Object) (*Manifest, error) {
	meta := jsonvalue.AsObject(doc["metadata"])
	m := &Manifest{Origin: at, Name: jsonvalue.AsString(meta["name"]), Content: crd.Content{Spec: jsonvalue.AsObject(doc["spec"])}, Rest: doc}
	switch {
	case isTemplate(doc):
		return nil, document.ErrTemplate
	case doc["apiVersion"] == apiextensionsv1.GroupName+"/v1beta1":
		return nil, fmt.Errorf("%s uses %s, which Kubernetes removed in 1.22; convert it to %s", m.Name, doc["apiVersion"], crd.APIVersion)
	case doc["apiVersion"] != crd.APIVersion || doc["kind"] != crd.Kind:
		return nil, fmt.Errorf("apiVersion is %q and kind is %q; set them to %s and %s", jsonvalue.AsString(doc["apiVersion"]), jsonvalue.AsString(doc["kind"]), crd.APIVersion, crd.Kind)
	}
	if err := m.checkShape(); err != nil {
		return nil, err
	}
	var labelErr, annotationErr error
	m.Labels, labelErr = stringMap(meta, "labels")
	m.Annotations, annotationErr = stringMap(meta, "annotations")
	if err := errors.Join(labelErr, annotationErr); err != nil {
		return nil, err
	}
	delete(m.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	delete(m.Annotations, crd.ReleaseAnnotation)
	for _, f := range jsonvalue.AsList(meta["finalizers"]) {
		if name := jsonvalue.AsString(f); name != apiextensionsv1.CustomResourceCleanupFinalizer {
			m.Finalizers = append(m.Finalizers, name)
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
	m.Spec.Normalize()
	return m, nil
}

// checkShape checks what this package relies on. The server checks the rest.
func (m *Manifest) checkShape() error {
	names := m.Spec.Names()
	var missing string
	switch {
	case m.Spec.Group() == "":
		missing = "spec.group"
	case names.Plural == "":
		missing = "spec.names.plural"
	case names.Kind == "":
		missing = "spec.names.kind"
	case len(m.Spec.Versions()) == 0:
		missing = "spec.versions"
	}
	if missing != "" {
		return fmt.Errorf("%q lacks %s; add it or, if this is a kustomize patch, load the output of kustomize build", m.Name, missing)
	}
	if want := names.Plural + "." + m.Spec.Group(); m.Name != want {
		return fmt.Errorf("metadata.name is %q; set it to %q, the plural and the group", m.Name, want)
	}
	if faults := validation.IsDNS1123Subdomain(m.Name); len(faults) > 0 {
		return fmt.Errorf("metadata.name %q is not valid; correct it: %s", m.Name, faults[0])
	}
	storage := 0
	for _, v := range m.Spec.Versions() {
		if faults := validation.IsDNS1035Label(v.Name()); len(faults) > 0 {
			return fmt.Errorf("%s: version name %q is not valid; correct it: %s", m.Name, v.Name(), faults[0])
		}
		if jsonvalue.IsTrue(v["storage"]) {
			storage++
		}
	}
	if storage != 1 {
		return fmt.Errorf("%s has %d storage versions; set storage: true on exactly one", m.Name, storage)
	}
	return nil
}

func stringMap(meta jsonvalue.Object, field string) (map[string]string, error) {
	if meta[field] != nil && jsonvalue.AsObject(meta[field]) == nil {
		return nil, fmt.Errorf("metadata.%s is not a map; write it as key: value lines", field)
	}
	out := map[string]string{}
	for key, value := range jsonvalue.AsObject(meta[field]) {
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
func isTemplate(doc jsonvalue.Object) bool {
	braces := func(s string) bool { return strings.Contains(s, "{{") }
	helm := func(s string) bool {
		return braces(s) && regexp.MustCompile(`\{\{-? *(\$?\.(Values|Release|Chart)\b|(include|template|tpl) )`).MatchString(s)
	}
	meta := jsonvalue.AsObject(doc["metadata"])
	annotations := jsonvalue.With(jsonvalue.AsObject(meta["annotations"]), nil, "kubectl.kubernetes.io/last-applied-configuration")
	return anyString([]any{doc["apiVersion"], meta["name"], meta["labels"], jsonvalue.With(jsonvalue.AsObject(doc["spec"]), nil, "versions")}, braces) ||
		anyString(annotations, helm)
}

func anyString(value any, match func(string) bool) (found bool) {
	jsonvalue.Scalars(value, func(v any) { found = found || match(jsonvalue.AsString(v)) })
	return found
}
