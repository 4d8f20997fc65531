package plan

import (
	"maps"
	"slices"
)

// valuesOf returns what to give a field in place of current. Whole means that the
// values say all, and that nothing inside the field needs changes of its own.
func valuesOf(path Path, s Schema, current Value) (values []Value, whole bool) {
	if values, known := coreValues(s); known {
		return values, true
	}
	switch {
	case s.Type == "array":
		return lists(path, s, current)
	case entriesOf(s) != nil:
		return entries(path, *entriesOf(s), current)
	case s.Type == "object" && len(s.Properties) == 0 && s.XPreserveUnknownFields != nil:
		return nil, true
	case s.Type == "object" && current == nil:
		return []Value{least(path, s, 0)}, false
	case s.Type == "object":
		return nil, false
	}
	values = scalars(path, s, current)
	if current != nil && len(s.Enum) == 0 && !counts(path) {
		values = values[:min(len(values), 1)]
	}
	return values, true
}

// least returns the first or the second value of a field, as small as its schema
// allows. It is nil if none is known.
func least(path Path, s Schema, n int) Value {
	if _, known := coreValues(s); known || s.Type != "object" || entriesOf(s) != nil {
		values, _ := valuesOf(path, s, nil)
		if len(values) == 0 {
			return decoded(s.Default)
		}
		return values[min(n, len(values)-1)]
	}
	object := Object{}
	for key, property := range s.Properties {
		// Whatever the schema says, an item or a reference is of no use without its name.
		needed := slices.Contains(s.Required, key) || (key == "name" && (path.last().item || len(s.Properties) <= 2))
		if !needed {
			continue
		}
		if v := least(path.child(key), property, n); v != nil {
			object[key] = v
		}
	}
	return object
}

// lists returns one item and then two or, for a list that has items, one more and one less.
func lists(path Path, s Schema, current Value) (values []Value, whole bool) {
	list, _ := current.([]Value)
	var first Value
	if len(list) > 0 {
		first = list[0]
	}
	items := shaped(itemsOf(s), first)
	_, isCore := coreValues(items)
	longer := list
	for n := range 2 {
		item := least(path.item(), items, n)
		if pattern, ok := first.(Object); ok && !isCore { // The sample shows what else an item needs.
			more, _ := item.(Object)
			pattern = maps.Clone(pattern)
			maps.Copy(pattern, more)
			item = pattern
		}
		if item != nil && !slices.ContainsFunc(longer, func(v Value) bool { return equal(v, item) }) {
			longer = append(slices.Clip(longer), item)
			values = append(values, longer)
		}
	}
	if len(list) > 0 {
		values = values[:min(len(values), 1)]
	}
	if len(list) > 1 {
		values = append(values, list[:len(list)-1])
	}
	values = slices.DeleteFunc(values, func(v Value) bool {
		n := int64(len(v.([]Value)))
		return (s.MinItems != nil && n < *s.MinItems) || (s.MaxItems != nil && n > *s.MaxItems)
	})
	return values, len(list)+len(values) == 0
}

// entries returns a map with one more key and, if it had none, with two.
func entries(path Path, s Schema, current Value) (values []Value, whole bool) {
	had, _ := current.(Object)
	more := had
	for n, suffix := range []string{"-a", "-b"} {
		key := word(path) + suffix
		v := least(path.child(key), s, n)
		if v == nil || (n > 0 && len(had) > 0) {
			break
		}
		more = Path{{key: key}}.with(more, v)
		values = append(values, more)
	}
	return values, len(had)+len(values) == 0
}
