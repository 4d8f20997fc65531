package crdinstall

import (
	"errors"
	"maps"
	"slices"
)

// Set is a group of parsed CRDs. It never changes, and is safe for concurrent use.
type Set struct {
	crds    []*manifest // sorted by name
	skipped []string
}

// Names returns the names of the CRDs, sorted.
func (s *Set) Names() []string {
	names := make([]string, len(s.crds))
	for i, m := range s.crds {
		names[i] = m.name
	}
	return names
}

// Skipped describes each file and document of the input that is not a CRD.
func (s *Set) Skipped() []string { return slices.Clone(s.skipped) }

// Only returns the part of s that has one of the given names.
func (s *Set) Only(names ...string) *Set {
	other := func(m *manifest) bool { return !slices.Contains(names, m.name) }
	return &Set{crds: slices.DeleteFunc(slices.Clone(s.crds), other)}
}

// Merge joins sets. As within one set, equal CRDs count once, and two
// different CRDs of one name are an error.
func Merge(sets ...*Set) (*Set, error) {
	var crds []*manifest
	var skipped []string
	for _, s := range sets {
		if err := s.usable(); err != nil {
			return nil, err
		}
		crds, skipped = append(crds, s.crds...), append(skipped, s.skipped...)
	}
	return newSet(crds, skipped)
}

func newSet(crds []*manifest, skipped []string) (*Set, error) {
	var errs []error
	byName := map[string]*manifest{}
	for _, m := range crds {
		first, seen := byName[m.name]
		if !seen {
			byName[m.name] = m
		} else if paths := diff(first.outline(), m.outline()); len(paths) > 0 {
			errs = append(errs, m.origin.errorf("%s is also in %s, and differs at %s; keep only one of them", m.name, first.origin, paths[0]))
		}
	}
	s := &Set{skipped: skipped}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s.crds = append(s.crds, byName[name])
	}
	if err := errors.Join(append(errs, clashesWithin(s.crds), s.usable())...); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Set) usable() error {
	if s == nil || len(s.crds) == 0 {
		return errors.New("the set holds no CRD; get one from Load, LoadPaths or LoadReader")
	}
	return nil
}
