package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Sources have values that are better than any guess.
type Sources struct {
	// Values are given for some fields: a string as it is, and anything else as YAML.
	Values map[string][]string
	// Peers has, for the name of an object that exists, the names of others of its kind.
	Peers map[string][]string
}

func (p *Plan) given(f field) (values []Value) {
	for _, text := range p.Values[f.path.String()] {
		v, err := parse(text, f.schema)
		if err != nil {
			p.err = cmp.Or(p.err, fmt.Errorf("a value of %s: %w", f.path, err))
		}
		values = append(values, v)
	}
	return values
}

// withGiven returns v, a value for f, with the first given value in each field inside it that has some.
func (p *Plan) withGiven(f field, v Value) Value {
	var steps []segment
	switch v := v.(type) {
	case []Value:
		steps = []segment{{item: true}}[:min(len(v), 1)]
	case Object:
		for key := range v {
			steps = append(steps, segment{key: key})
		}
	}
	for _, step := range steps {
		child := field{path: append(slices.Clip(f.path), step)}
		child.schema, _ = inner(f.schema, step)
		values := append(p.given(child), p.withGiven(child, Path{step}.In(v)))
		v = Path{step}.put(v, values[0])
	}
	return v
}

// withPeer returns a reference to another object, or a list of references with one more, or nil.
func (p *Plan) withPeer(current Value) Value {
	list, isList := current.([]Value)
	if len(list) > 0 {
		current = list[0]
	}
	name, _ := current.(string)
	for _, peer := range p.Peers[name] {
		switch {
		case !isList:
			return peer
		case !slices.Contains(list, Value(peer)):
			return append(slices.Clip(list), peer)
		}
	}
	return nil
}

func (p *Plan) givenInside(parent Path) bool {
	for path := range p.Values {
		if path != parent.String() && Within(path, parent.String()) {
			return true
		}
	}
	return false
}

// parse reads a value that the user gave.
func parse(text string, s Schema) (v Value, err error) {
	if s.Type == "string" {
		return text, nil
	}
	raw, err := yaml.YAMLToJSONStrict([]byte(text))
	if err == nil {
		err = json.Unmarshal(raw, &v)
	}
	if err == nil && v == nil {
		err = errors.New("it is empty")
	}
	if is := shaped(Schema{}, v).Type; err == nil && s.Type != "" && is != s.Type && (is != "integer" || s.Type != "number") {
		err = fmt.Errorf("it is of the type %s, and the field of the type %s", is, s.Type)
	}
	return v, err
}
