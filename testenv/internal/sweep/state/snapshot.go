package state

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Moved returns s as it would be if one namespace had the name as, and without the
// namespaces that drop names.
func (s Snapshot) Moved(namespace, as string, drop func(namespace string) bool) Snapshot {
	move := strings.NewReplacer(namespace, as).Replace
	moved := Snapshot{secrets: s.secrets.alsoAs(move)}
	for _, e := range s.lives {
		if !drop(e.id.Namespace) {
			e.id.Namespace, e.id.Name = move(e.id.Namespace), move(e.id.Name)
			moved.lives = append(moved.lives, e)
		}
	}
	for _, obj := range s.objects {
		if drop(obj.id.Namespace) {
			continue
		}
		fields := make(map[field]value, len(obj.fields))
		for f, v := range obj.fields {
			v.json = move(v.json)
			fields[field{move(f.parent), move(f.name)}] = v
		}
		obj.id.Namespace, obj.id.Name, obj.fields = move(obj.id.Namespace), move(obj.id.Name), fields
		moved.objects = append(moved.objects, obj)
	}
	return moved
}

// Created returns the objects that the run made.
func (s Snapshot) Created() (ids []ID) {
	for _, obj := range s.objects {
		if obj.created {
			ids = append(ids, obj.id)
		}
	}
	return ids
}

// Value returns a field as JSON, such as ".type" in ".spec", or nothing.
func (s Snapshot) Value(id ID, parent, name string) string {
	return s.find(id).fields[field{parent, name}].json
}

func (s Snapshot) find(id ID) object {
	if i := slices.IndexFunc(s.objects, func(obj object) bool { return obj.id == id }); i >= 0 {
		return s.objects[i]
	}
	return object{}
}

// Since compares s with the end of the step before, in the same run. Changed has the
// fields that got another value, if only for a while, with the old one in Want.
// Deleted has the objects that are gone, though another may have their name.
func (s Snapshot) Since(before Snapshot) (changed []Difference, deleted []ID) {
	for _, was := range before.objects {
		is := s.find(was.id)
		if is.uid != was.uid {
			deleted = append(deleted, was.id)
			continue
		}
		for _, f := range slices.SortedFunc(maps.Keys(sets.KeySet(was.fields).Union(sets.KeySet(is.fields)).Union(is.vanished)), byPath) {
			if is.fields[f].json != was.fields[f].json || is.fields[f].rewritten || is.vanished.Has(f) {
				changed = append(changed, differenceAt(is.id, f, show(is, f, s.secrets), show(was, f, s.secrets)))
			}
		}
	}
	return changed, deleted
}

// Successor returns the name of the new object that is most like one that was deleted since
// before. It has the same resource, namespace and owner, and most of its fields.
func (s Snapshot) Successor(before Snapshot, deleted ID) (name string) {
	was, best, owner := before.find(deleted), -1, field{".metadata.ownerReferences[0]", ".name"}
	for _, obj := range s.objects {
		sibling := deleted
		sibling.Name = obj.id.Name
		if obj.id == deleted {
			return deleted.Name
		}
		if obj.id != sibling || !obj.created || before.find(obj.id).uid != "" || obj.fields[owner].json != was.fields[owner].json {
			continue
		}
		var shared, equal int
		for f, v := range was.fields {
			if obj.fields[f].json == v.json {
				equal++
			}
			switch _, has := obj.fields[f]; {
			case f.parent == "" || strings.HasPrefix(f.parent, ".metadata"):
			case has:
				shared++
			default:
				shared--
			}
		}
		if shared > 0 && equal > best {
			name, best = obj.id.Name, equal
		}
	}
	return name
}
