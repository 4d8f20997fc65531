package state

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// AnyNodePort stands for one that the server chose.
const AnyNodePort = "<node port>"

// fieldsOf returns the scalars of obj, without what records only how it came to be.
func fieldsOf(id ID, obj *unstructured.Unstructured, asked sets.Set[string]) map[field]string {
	w := walker{id: id, generation: obj.GetGeneration(), asked: asked, fields: map[field]string{}}
	obj.SetFinalizers(slices.Sorted(slices.Values(obj.GetFinalizers())))
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", name)
	}
	// A Deployment's revision counts its templates, as its generation does its specs.
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "deployment.kubernetes.io/revision")
	w.walk(field{}, obj.Object)
	return w.fields
}

type walker struct {
	id         ID
	generation int64
	asked      sets.Set[string]
	fields     map[field]string
}

func (w walker) walk(at field, node any) {
	switch node := node.(type) {
	case nil:
	case map[string]any:
		// These mean something by being there, such as a rule that allows all.
		if name := strings.ToLower(at.name); len(node) == 0 && (strings.HasSuffix(name, "selector") || name == ".emptydir" || strings.Trim(name, "[0123456789]") == "") {
			w.fields[at] = "{}"
		}
		for key, child := range node {
			name := "." + key
			if strings.ContainsAny(key, ".[") {
				name = fmt.Sprintf("[%q]", key)
			}
			w.walk(field{at.String(), name}, child)
		}
	case []any:
		seen := map[string]bool{}
		for i, child := range node {
			name := fmt.Sprintf("[%d]", i)
			// The order of conditions tells only which was set first.
			if condition, ok := child.(map[string]any); ok && at.name == ".conditions" {
				if byType := fmt.Sprintf("[%v]", condition["type"]); !seen[byType] {
					name, seen[byType] = byType, true
				}
			}
			w.walk(field{at.String(), name}, child)
		}
	default:
		w.fields[at] = w.scalar(at, node)
	}
}

func (w walker) scalar(at field, node any) string {
	text, _ := node.(string)
	switch {
	case at.name == ".observedGeneration" && node == w.generation:
		return "<current generation>"
	case at.name == ".observedGeneration":
		return "<other generation>"
	case strings.HasSuffix(strings.ToLower(at.name), "resourceversion"):
		return "<resourceVersion>"
	case w.id.Resource == "services" && (at.name == ".nodePort" || at.name == ".healthCheckNodePort") && !w.asked.Has(fmt.Sprint(node)):
		return AnyNodePort
	case w.id.isSecret() && at.parent == ".data":
		if plain, err := base64.StdEncoding.DecodeString(text); err == nil && utf8.Valid(plain) {
			return toJSON(string(plain))
		}
	}
	return toJSON(node)
}

func addScalars(to sets.Set[string], node any) {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			addScalars(to, child)
		}
	case []any:
		for _, child := range node {
			addScalars(to, child)
		}
	case string, int64:
		to.Insert(fmt.Sprint(node))
	}
}
