package crdinstall

import (
	"errors"
	"maps"
	"slices"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
)

// Set is a group of parsed CRDs. It never changes, and is safe for concurrent use.
type Set struct {
	crds    []*manifest.Manifest // sorted by name
	skipped []string
}

// Names returns the names of the CRDs, sorted.
func (s *Set) Names() []string {
	names := make([]string, len(s.crds))
	for i, m := range s.crds {
		names[i] = m.Name
	}
	return names
}

// Skipped describes each file and document of the input that is not a CRD.
func (s *Set) Skipped() []string { return slices.Clone(s.skipped) }

// Only returns the part of s that has one of the given names.
func (s *Set) Only(names ...string) *Set {
	other := func(m *manifest.Manifest) bool { return !slices.Contains(names, m.Name) }
	return &Set{crds: slices.DeleteFunc(slices.Clone(s.crds), other)}
}

// Merge joins sets. As within one set, equal CRDs count once, and two
// different CRDs of one name are an error.
func Merge(sets ...*Set) (*Set, error) {
	var crds []*manifest.Manifest
	var skipped []string
	for _, s := range sets {
		if err := s.usable(); err != nil {
			return nil, err
		}
		crds, skipped = append(crds, s.crds...), append(skipped, s.skipped...)
	}
	return newSet(crds, skipped)
}

func newSet(crds []*manifest.Manifest, skipped []string) (*Set, error) {
	var errs []error
	byName := map[string]*manifest.Manifest{}
	for _, m := range crds {
		first, seen := byName[m.Name]
		if !seen {
			byName[m.Name] = m
		} else if paths := first.Diff(m.Content); len(paths) > 0 {
			errs = append(errs, manifestErrorf(m.Origin, "%s is also in %s, and differs at %s; keep only one of them", m.Name, first.Origin, paths[0]))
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

func clashesWithin(crds []*manifest.Manifest) error {
	type groupClaim struct {
		group string
		crd.Claim
	}
	var errs []error
	holders := map[groupClaim]*manifest.Manifest{}
	for _, m := range crds {
		for _, claim := range m.Spec.Names().Claims() {
			key := groupClaim{m.Spec.Group(), claim}
			if other := holders[key]; other != nil && other != m {
				errs = append(errs, manifestErrorf(m.Origin, "%w: %s and %s in %s both claim %q; rename one", ErrNameConflict, m.Name, other.Name, other.Origin, claim.Name))
				break
			}
			holders[key] = m
		}
	}
	return errors.Join(errs...)
}

func (s *Set) usable() error {
	if s == nil || len(s.crds) == 0 {
		return errors.New("the set holds no CRD; get one from Load, LoadPaths or LoadReader")
	}
	return nil
}
