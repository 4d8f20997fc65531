// Package generated decides what a Secret with generated values holds next. It does no I/O.
package generated

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
)

// Values are the data of a Secret.
type Values = map[string][]byte

// Secret is what is stored, or is to be.
type Secret struct {
	Values Values
	// Derived are the keys that follow the list, in order.
	Derived []string
	// Rotated has the last request that each key was generated for.
	Rotated map[string]string
}

// Recipe is what the list says.
type Recipe struct {
	Fresh  Values
	Rotate map[string]string
	Derive func(Values) Values // may be nil
}

// Next returns the Secret that follows stored, and whether a stored value is rotated in it.
func (r Recipe) Next(stored Secret) (next Secret, rotates bool, err error) {
	next = Secret{Values: Clone(stored.Values), Derived: []string{}, Rotated: map[string]string{}}
	maps.Copy(next.Rotated, stored.Rotated)
	for key, value := range r.Fresh {
		_, exists := stored.Values[key]
		requested := r.Rotate[key] != "" && r.Rotate[key] != stored.Rotated[key]
		if requested {
			next.Rotated[key], rotates = r.Rotate[key], rotates || exists
		}
		if requested || !exists {
			next.Values[key] = value
		}
	}
	var derived Values
	if r.Derive != nil {
		derived = r.Derive(Clone(next.Values))
	}
	for _, key := range stored.Derived {
		if _, generated := r.Fresh[key]; !generated {
			delete(next.Values, key)
		}
	}
	for key, value := range derived {
		if _, generated := r.Fresh[key]; generated {
			return next, false, fmt.Errorf("the key %q is both in the Secret and derived", key)
		}
		next.Values[key], next.Derived = value, append(next.Derived, key)
	}
	slices.Sort(next.Derived)
	if r.Derive != nil && len(Changes(stored.Values, next.Values)) > 0 {
		if unsteady := Changes(derived, r.Derive(Clone(next.Values))); len(unsteady) > 0 {
			return next, false, fmt.Errorf("its Derive gives another %q each time; return the stored value while that is right", slices.Min(slices.Collect(maps.Keys(unsteady))))
		}
	}
	return next, rotates, nil
}

// Changes returns the merge patch from one set of values to another. Nil removes a key.
func Changes(from, to Values) Values {
	patch := Values{}
	for key := range from {
		if _, stays := to[key]; !stays {
			patch[key] = nil
		}
	}
	for key, value := range to {
		if old, exists := from[key]; !exists || !bytes.Equal(old, value) {
			patch[key] = append([]byte{}, value...)
		}
	}
	return patch
}

// Clone returns a copy that a user's function may keep or change.
func Clone(values Values) Values { return Changes(nil, values) }
