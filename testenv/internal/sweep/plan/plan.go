// Package plan makes the changes of a sweep from a schema and one sample. It does
// no I/O and uses no chance, so the same inputs give the same changes.
package plan

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Schema is that of a field, or of a whole version of a CRD.
type Schema = apiextensionsv1.JSONSchemaProps

// swapAll is the number of optional siblings up to which every pair is swapped.
// Of more, each is swapped for the next.
const swapAll = 5

// Change is an update of the sample, from one document to another.
type Change struct {
	// Field is changed or, if there is a Sibling, goes as that comes.
	Field, Sibling Path
	// Verb is set, change, change-2 and so on, remove, or swap-<sibling>.
	Verb     string
	From, To Object
	// First marks one change of each field.
	First bool
}

// Name is unique among the changes of one sample.
func (c Change) Name() string { return c.Field.String() + "/" + c.Verb }

// Plan is what can be done to one sample.
type Plan struct {
	// Changes has those inside a field before those of the field as a whole.
	Changes []Change
	// Unknown has the fields for which no value is known.
	Unknown []Path
	// Given has those of the given fields that were met.
	Given sets.Set[string]

	Sources
	err error
}

// field is a place in a document that has its parent.
type field struct {
	path     Path
	schema   Schema
	doc      Object
	required bool
}

func (f field) current() Value { return f.path.In(f.doc) }

// New plans the changes of what sample has under root, such as "spec".
func New(schema Schema, sample Object, root string, from Sources) (*Plan, error) {
	p := &Plan{Sources: from, Given: sets.New[string]()}
	f := field{path: Path{{key: root}}, doc: sample}
	f.schema = shaped(schema.Properties[root], f.current())
	if f.current() == nil {
		f.doc = f.path.with(sample, p.withGiven(f, least(f.path, f.schema, 0)))
	}
	p.walkInside(f)
	return p, p.err
}

// walk plans the changes of f, and returns a value that it can have.
func (p *Plan) walk(f field) Value {
	f.schema = shaped(f.schema, f.current())
	values, whole := p.Values[f.path.String()], true
	var others []Value
	if len(values) > 0 {
		p.Given.Insert(f.path.String())
		others = p.given(f)
	} else {
		others, whole = valuesOf(f.path, f.schema, f.current())
		if peer := p.withPeer(f.current()); peer != nil && len(f.schema.Enum) == 0 {
			others = []Value{peer}
		}
	}
	others = slices.DeleteFunc(others, func(v Value) bool { return v == nil || equal(v, f.current()) })

	inside := f
	if f.current() == nil && len(others) > 0 {
		if len(values) == 0 {
			others[0] = p.withGiven(f, others[0])
		}
		inside.doc = f.path.with(f.doc, others[0])
	}
	if !whole || p.givenInside(f.path) {
		p.walkInside(inside)
	}
	if whole && len(others) == 0 && len(values) == 0 && len(f.schema.Enum) == 0 {
		p.Unknown = append(p.Unknown, f.path)
	}
	p.add(f, others)
	return inside.current()
}

func (p *Plan) walkInside(f field) {
	if list, _ := f.current().([]Value); len(list) > 0 {
		p.walk(field{f.path.item(), itemsOf(f.schema), f.doc, true})
	}
	object, ok := f.current().(Object)
	if !ok {
		return
	}
	if entries := entriesOf(f.schema); entries != nil {
		// One entry stands for all, unless values are given for others.
		for i, key := range slices.Sorted(maps.Keys(object)) {
			if at := f.path.child(key); i == 0 || p.Values[at.String()] != nil || p.givenInside(at) {
				p.walk(field{at, *entries, f.doc, true})
			}
		}
		return
	}
	var optional []Edit // To is a value for each
	for _, key := range slices.Sorted(maps.Keys(f.schema.Properties)) {
		child := field{f.path.child(key), f.schema.Properties[key], f.choosing(key), slices.Contains(f.schema.Required, key)}
		if v := p.walk(child); v != nil && !child.required {
			optional = append(optional, Edit{Path: child.path, To: v})
		}
	}
	p.addSwaps(f, optional)
}

// choosing returns f.doc with the member key chosen, if f is a union: one of its
// required fields is an enum with that name.
func (f field) choosing(key string) Object {
	for _, name := range f.schema.Required {
		for _, choice := range f.schema.Properties[name].Enum {
			if text, _ := decoded(&choice).(string); strings.EqualFold(text, key) && f.path.child(key).In(f.doc) == nil {
				return f.path.child(name).with(f.doc, text)
			}
		}
	}
	return f.doc
}

// add plans the changes of f as a whole.
func (p *Plan) add(f field, others []Value) {
	first := len(p.Changes)
	add := func(verb string, from, to Object) {
		p.Changes = append(p.Changes, Change{Field: f.path, Verb: verb, From: from, To: to, First: len(p.Changes) == first})
	}
	with, without := f.doc, f.doc
	switch {
	case f.current() == nil && len(others) == 0:
		return
	case f.current() == nil:
		with, others = f.path.with(f.doc, others[0]), others[1:]
		add("set", without, with)
	case !f.required:
		without = f.path.with(f.doc, nil)
	}
	for i, v := range others {
		verb := "change"
		if i > 0 {
			verb += "-" + strconv.Itoa(i+1)
		}
		add(verb, with, f.path.with(f.doc, v))
	}
	if !f.required {
		add("remove", with, without)
	}
	if !f.required && f.current() != nil {
		add("set", without, with)
	}
}

func (p *Plan) addSwaps(parent field, siblings []Edit) {
	doc := parent.doc
	only := func(has, lacks Edit) Object {
		return has.Path.with(lacks.Path.with(parent.choosing(has.Path.last().key), nil), has.To)
	}
	for i, a := range siblings {
		partners := siblings[i+1:]
		if len(siblings) > swapAll {
			partners = []Edit{siblings[(i+1)%len(siblings)]}
		}
		for _, b := range partners {
			goes, comes := a, b
			if goes.Path.In(doc) == nil && comes.Path.In(doc) != nil { // Start from the sample, if that has one of them.
				goes, comes = b, a
			}
			p.Changes = append(p.Changes, Change{
				Field: goes.Path, Sibling: comes.Path, Verb: "swap-" + comes.Path.last().key,
				From: only(goes, comes), To: only(comes, goes),
			})
		}
	}
}

// Tries returns doc, and then what to try if the server refuses it: doc without one
// sibling of the field or of its parents, which gets past "exactly one of". If
// neither doc nor the sample has the field, the last try is the sample.
func Tries(doc Object, field Path, sample Object) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		if !yield(doc) {
			return
		}
		for at := field; len(at) > 1; at = at[:len(at)-1] {
			parent := at[:len(at)-1]
			siblings, _ := parent.In(doc).(Object)
			for _, key := range slices.Sorted(maps.Keys(siblings)) {
				if at.In(doc) != nil && key != at.last().key && !yield(parent.child(key).with(doc, nil)) {
					return
				}
			}
		}
		if field.In(doc) == nil && field.In(sample) == nil {
			yield(sample)
		}
	}
}

func equal(a, b Value) bool { return reflect.DeepEqual(a, b) }
