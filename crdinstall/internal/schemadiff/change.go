package schemadiff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Change is a schema that stored objects will pass through.
type Change struct {
	// From is the schema by which the objects are read now, and To the new one.
	From, To *Schema
	// Before is what To was, if that is not From. What it dropped is no new loss.
	Before *Schema
	// Storage is where a client of To writes back, if that is not To.
	Storage *Schema
}

// place is one place in an object, by each schema of a change.
type place struct {
	from, to, before, storage shape
	root                      bool
}

func (c Change) root() place {
	return place{shapeOf(c.From.root), shapeOf(c.To.root), shapeOf(cmp.Or(c.Before, c.From).root), shapeOf(cmp.Or(c.Storage, c.To).root), true}
}

func (p place) field(key string) place {
	return place{from: p.from.field(key), to: p.to.field(key), before: p.before.field(key), storage: p.storage.field(key)}
}

func (p place) item() place {
	return place{from: p.from.item(), to: p.to.item(), before: p.before.item(), storage: p.storage.item()}
}

// kept reports whether value gets through today.
func (p place) kept(value any) bool { return !p.before.pruned && p.before.admits(value) }

// retypes reports whether value is of the wrong type only after the change. A
// field that was hidden and now shows with the wrong type breaks clients too.
func (p place) retypes(value any) bool {
	return p.from.admits(value) && !p.to.admits(value) && (p.kept(value) || p.before.pruned && value != nil)
}

// Narrows reports whether any object could lose something. Its time is linear
// in the schemas.
func (c Change) Narrows() bool { return c.root().narrows() }

func (p place) narrows() bool {
	switch {
	case p.from.pruned || p.to.schema == nil && p.to.preserve:
		return false
	case p.to.pruned:
		return !p.before.pruned
	case p.to.metadata:
		return !p.from.metadata && !p.before.metadata
	case p.from.schema == nil && p.to.schema == nil:
		return p.from.preserve && (p.before.preserve || p.before.schema != nil)
	case slices.ContainsFunc([]any{nil, false, "", int64(0), 0.5, jsonvalue.Object{}, []any{}}, p.retypes):
		return true
	case p.from.admits([]any{}) && p.item().narrows():
		return true
	}
	return p.from.admits(jsonvalue.Object{}) && slices.ContainsFunc(p.keys(), func(key string) bool {
		return (!p.root || !isTypeOrMetadata(key)) && p.field(key).narrows()
	})
}

// keys returns one key for each way in which a field can be treated here.
func (p place) keys() []string {
	keys := slices.Collect(maps.Keys(p.from.properties()))
	if p.from.preserve || p.from.isMap() {
		const undeclared = "\x00"
		keys = slices.AppendSeq(slices.AppendSeq(append(keys, undeclared), maps.Keys(p.to.properties())), maps.Keys(p.before.properties()))
	}
	if p.from.embedded() || p.to.embedded() || p.before.embedded() {
		keys = append(keys, "apiVersion", "kind", "metadata")
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
