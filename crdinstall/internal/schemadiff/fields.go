package schemadiff

import (
	"cmp"
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Beyond returns the paths of the fields that s keeps and each of others prunes.
func (s *Schema) Beyond(others ...*Schema) []string {
	shapes := make([]shape, len(others))
	for i, other := range others {
		shapes[i] = shapeOf(other.root)
	}
	return shapeOf(s.root).beyond("", shapes)
}

func (s shape) beyond(path string, others []shape) (paths []string) {
	switch {
	case s.pruned:
		return nil
	case !slices.ContainsFunc(others, func(other shape) bool { return !other.pruned }):
		return []string{path}
	case s.schema == nil:
		return nil
	}
	descend := func(path string, step func(shape) shape) {
		below := make([]shape, len(others))
		for i, other := range others {
			below[i] = step(other)
		}
		paths = append(paths, step(s).beyond(path, below)...)
	}
	if s.schema.Items != nil {
		descend(path+"[*]", shape.item)
		return paths
	}
	// The empty key stands for those that are not declared.
	for _, key := range append(slices.Collect(maps.Keys(s.properties())), "") {
		if path != "" || !isTypeOrMetadata(key) {
			descend(jsonvalue.JoinPath(path, cmp.Or(key, "*")), func(s shape) shape { return s.field(key) })
		}
	}
	return paths
}

// Lacks returns the paths at which s prunes some of fields.
func (s *Schema) Lacks(fields *fieldpath.Set) (paths []string) {
	for owned := range fields.All() {
		at, path := shapeOf(s.root), ""
		for _, step := range owned {
			if step.FieldName == nil {
				at, path = at.item(), path+"[*]"
			} else {
				at, path = at.field(*step.FieldName), jsonvalue.JoinPath(path, *step.FieldName)
			}
			if isTypeOrMetadata(path) {
				break
			}
			if at.pruned {
				paths = append(paths, path)
				break
			}
		}
	}
	return paths
}
