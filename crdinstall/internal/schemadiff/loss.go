package schemadiff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Loss is a value that is pruned, or no longer of its field's type.
type Loss struct {
	// Path is like "spec.ports[*].name".
	Path    string
	Retyped bool
	Value   any
}

// Losses returns what object, which was read by c.From, loses.
func (c Change) Losses(object any) []Loss {
	return c.root().losses("", object, c.To.read(object), false)
}

// Missing returns what object, which was read by s, lacks after its conversion
// to another version and back.
func (s *Schema) Missing(object, returned jsonvalue.Object) []Loss {
	p := Change{From: s, To: s}.root()
	p.storage = shape{pruned: true}
	return p.losses("", object, returned, false)
}

// losses compares value with what became of it. With inDefault, value is part
// of a default.
func (p place) losses(path string, value, after any, inDefault bool) []Loss {
	if p.retypes(value) {
		return []Loss{{path, value != nil, value}}
	}
	var found []Loss
	switch v := value.(type) {
	case []any:
		items := jsonvalue.AsList(after)
		if len(items) < len(v) {
			return []Loss{{Path: path, Value: value}}
		}
		for i, item := range v {
			found = append(found, p.item().losses(path+"[*]", item, items[i], inDefault)...)
		}
	case jsonvalue.Object:
		for key, field := range v {
			if !p.root || !isTypeOrMetadata(key) {
				found = append(found, p.fieldLosses(path, key, field, jsonvalue.AsObject(after), inDefault)...)
			}
		}
	default:
		if p.kept(value) && !jsonvalue.Equal(value, after) {
			return []Loss{{Path: path, Value: value}}
		}
	}
	return found
}

func (p place) fieldLosses(path, key string, value any, after jsonvalue.Object, inDefault bool) []Loss {
	field, path := p.field(key), jsonvalue.JoinPath(path, key)
	// An entry of a map is there because somebody put it there.
	_, declared := p.from.properties()[key]
	isDefault := declared && (inDefault || field.from.isDefault(value))
	remains, present := after[key]
	switch {
	case present:
		return field.losses(path, value, remains, isDefault)
	case !field.kept(value):
	case isDefault && (field.storage.pruned || field.storage.isDefault(value)):
		// The field is gone by design, or comes back as it was.
	case p.to.metadata && jsonvalue.IsEmpty(value):
		// Such as the "creationTimestamp: null" of a Pod template.
	default:
		return []Loss{{Path: path, Value: value}}
	}
	return nil
}

// NotMoved returns the losses of object whose values do not turn up at another
// place in converted, which a webhook made of it. An annotation is such a place.
func NotMoved(losses []Loss, object, converted jsonvalue.Object) []Loss {
	surplus := map[string]int{}
	count := func(o jsonvalue.Object, sign int) {
		for key, field := range o {
			if !isTypeOrMetadata(key) {
				jsonvalue.Scalars(field, func(v any) { surplus[fmt.Sprint(v)] += sign })
			}
		}
	}
	count(converted, 1)
	count(object, -1)
	var stashed strings.Builder
	for key, value := range jsonvalue.Dig(converted, "metadata", "annotations") {
		if value != jsonvalue.Dig(object, "metadata", "annotations")[key] {
			stashed.WriteString(jsonvalue.AsString(value))
		}
	}
	return slices.DeleteFunc(losses, func(l Loss) bool {
		moved := true
		jsonvalue.Scalars(l.Value, func(v any) {
			text := fmt.Sprint(v)
			moved = moved && (surplus[text] >= 0 || stashed.Len() > 0 && strings.Contains(stashed.String(), text))
		})
		return moved
	})
}
