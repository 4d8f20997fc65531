package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Value is JSON, as in an unstructured object. Nil means that there is none.
// Nothing in this package changes a value in place, so values share their parts.
type Value = any

// Object is a JSON object.
type Object = map[string]Value

// Path leads to a field, and into the first item of each list on the way.
type Path []segment

type segment struct {
	key  string
	item bool
}

func (p Path) child(key string) Path { return append(slices.Clip(p), segment{key: key}) }
func (p Path) item() Path            { return append(slices.Clip(p), segment{item: true}) }
func (p Path) last() segment         { return p[len(p)-1] }

// String is like spec.ports[0].name, or spec.labels["example.com/a"].
func (p Path) String() string {
	var b strings.Builder
	for _, s := range p {
		switch {
		case s.item:
			b.WriteString("[0]")
		case strings.ContainsAny(s.key, ".["):
			fmt.Fprintf(&b, "[%q]", s.key)
		default:
			b.WriteString("." + s.key)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// Within reports whether the text of a path is parent, or leads into it.
func Within(path, parent string) bool {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(path, "."), strings.TrimPrefix(parent, "."))
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// In returns the value at p.
func (p Path) In(v Value) Value {
	for _, s := range p {
		object, _ := v.(Object)
		list, _ := v.([]Value)
		v = object[s.key]
		if s.item && len(list) > 0 {
			v = list[0]
		}
	}
	return v
}

// with returns doc with v at p, whose parent must exist. Nil removes the field.
func (p Path) with(doc Object, v Value) Object { return p.put(doc, v).(Object) }

func (p Path) put(into, v Value) Value {
	if len(p) == 0 {
		return v
	}
	if p[0].item {
		list := slices.Clone(into.([]Value))
		list[0] = p[1:].put(list[0], v)
		return list
	}
	object := Object{}
	maps.Copy(object, into.(Object))
	object[p[0].key] = p[1:].put(object[p[0].key], v)
	if object[p[0].key] == nil {
		delete(object, p[0].key)
	}
	return object
}

// Graft returns doc with what donor has at p, and with those parents that doc lacks.
func (p Path) Graft(doc, donor Object) Object {
	for p[:len(p)-1].In(doc) == nil {
		p = p[:len(p)-1]
	}
	if list, isList := p[:len(p)-1].In(doc).([]Value); isList && len(list) == 0 {
		p = p[:len(p)-1]
	}
	return p.with(doc, p.In(donor))
}

// Edit is a field that has different values in two documents.
type Edit struct {
	Path     Path
	From, To Value
}

// Edits returns the innermost fields in which two documents differ.
func Edits(from, to Object) []Edit { return edits(nil, from, to) }

func edits(at Path, from, to Value) (all []Edit) {
	a, bothObjects := from.(Object)
	b, ok := to.(Object)
	x, _ := from.([]Value)
	y, _ := to.([]Value)
	switch {
	case equal(from, to):
		return nil
	case bothObjects && ok:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			all = append(all, edits(at.child(key), a[key], b[key])...)
		}
		return all
	case len(x) > 0 && len(y) > 0 && equal(x[1:], y[1:]):
		return edits(at.item(), x[0], y[0])
	}
	return []Edit{{at, from, to}}
}
