package plan

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// shaped gives a free-form field the type and the properties of the sample's value.
func shaped(s Schema, current Value) Schema {
	if s.XIntOrString || (s.Type != "" && !ptr.Deref(s.XPreserveUnknownFields, false)) {
		return s
	}
	switch current := current.(type) {
	case string:
		s.Type = "string"
	case bool:
		s.Type = "boolean"
	case int64:
		s.Type = "integer"
	case float64:
		s.Type = "number"
	case []Value:
		s.Type = "array"
	case Object:
		properties := map[string]Schema{}
		for key := range current {
			properties[key] = Schema{}
		}
		maps.Copy(properties, s.Properties)
		s.Type, s.Properties = "object", properties
	}
	return s
}

func itemsOf(s Schema) Schema {
	if s.Items == nil {
		return Schema{}
	}
	return ptr.Deref(s.Items.Schema, Schema{})
}

// entriesOf returns nil unless s is a map.
func entriesOf(s Schema) *Schema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

// inner returns the schema one step down, unless the server prunes what is there.
func inner(s Schema, step segment) (_ Schema, kept bool) {
	if property, ok := s.Properties[step.key]; ok {
		return property, true
	}
	switch {
	case step.item && s.Items != nil:
		return itemsOf(s), true
	case entriesOf(s) != nil:
		return *entriesOf(s), true
	}
	return Schema{XPreserveUnknownFields: new(true)}, ptr.Deref(s.XPreserveUnknownFields, false)
}

// NewIn reports whether s has a place for the parent of p, but none for p.
func (p Path) NewIn(s Schema) bool {
	for i, step := range p {
		var kept bool
		if s, kept = inner(s, step); !kept {
			return i == len(p)-1
		}
	}
	return false
}

// Loss is a field whose stored values a new schema cannot hold.
type Loss struct {
	Path    Path
	Problem string
}

// Losses returns the outermost fields of old that next prunes, or gives another type.
func Losses(old, next Schema) []Loss {
	return slices.DeleteFunc(losses(nil, old, next), func(l Loss) bool {
		return len(l.Path) > 0 && slices.Contains([]string{"apiVersion", "kind", "metadata"}, l.Path[0].key) // The server keeps these.
	})
}

func losses(at Path, old, next Schema) (all []Loss) {
	widened := (old.Type == "integer" && next.Type == "number") || old.Type == "" || next.Type == ""
	switch {
	case old.Type != next.Type && !widened:
		return []Loss{{at, "changes its type from " + old.Type + " to " + next.Type}}
	case old.XIntOrString && next.Type != "":
		return []Loss{{at, "changes its type from integer or string to " + next.Type}}
	}
	var steps []segment
	for _, key := range slices.Sorted(maps.Keys(old.Properties)) {
		steps = append(steps, segment{key: key})
	}
	if old.Items != nil {
		steps = append(steps, segment{item: true})
	}
	if entriesOf(old) != nil || ptr.Deref(old.XPreserveUnknownFields, false) {
		steps = append(steps, segment{key: "*"})
	}
	for _, step := range steps {
		path := append(slices.Clip(at), step)
		was, _ := inner(old, step)
		is, kept := inner(next, step)
		switch {
		case !kept:
			all = append(all, Loss{path, "is no longer in the schema, so the server prunes it"})
		case was.Type != "" || was.XIntOrString:
			all = append(all, losses(path, was, is)...)
		}
	}
	return all
}
