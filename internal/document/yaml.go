package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

var errAliases = fmt.Errorf("YAML aliases expand to more than %d MiB; remove them", maxDocument>>20)

// parseYAML returns one document as a JSON value, and adds to aliased the size
// of what its aliases repeat.
//
// sigs.k8s.io/yaml would break four things, as this package's tests show. It
// drops any text after the first value, renames the key y to true, expands
// aliases far past any limit on the text, and either lets a duplicate key through
// or refuses the override of a merged key. Node.Decode takes quadratic time in
// the size of a map.
func parseYAML(text []byte, aliased *atomic.Int64) (any, error) {
	var root, rest yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&root); err != nil {
		return nil, err
	}
	if err := decoder.Decode(&rest); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("text follows the end of the document"))
	}
	return converter{aliased: aliased}.value(root.Content[0])
}

type converter struct {
	aliased *atomic.Int64
	inAlias bool
}

func (c converter) value(n *yaml.Node) (_ any, err error) {
	const nodeSize = 16
	if c.inAlias && c.aliased.Add(int64(nodeSize+len(n.Value))) > maxDocument {
		return nil, errAliases
	}
	switch n.Kind {
	case yaml.AliasNode:
		target := n.Alias
		if target == nil {
			return nil, fmt.Errorf("line %d: the alias refers to itself", n.Line)
		}
		n.Alias, c.inAlias = nil, true
		defer func() { n.Alias = target }()
		return c.value(target)
	case yaml.MappingNode:
		return c.mapping(n)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = c.value(n.Content[i])
		}
		return list, err
	default:
		return scalar(n)
	}
}

func (c converter) mapping(n *yaml.Node) (map[string]any, error) {
	out := make(map[string]any, len(n.Content)/2)
	var merged []any
	for i := 0; i < len(n.Content); i += 2 {
		key, line := cmp.Or(n.Content[i].Alias, n.Content[i]), n.Content[i].Line
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key is not text", line)
		}
		if _, duplicate := out[key.Value]; duplicate {
			return nil, fmt.Errorf("line %d: duplicate key %q already set above; remove one, or put --- between two documents", line, key.Value)
		}
		_, keyErr := c.value(n.Content[i]) // counts its size
		value, err := c.value(n.Content[i+1])
		if err = cmp.Or(keyErr, err); err != nil {
			return nil, err
		}
		if key.Tag == "!!merge" {
			list, ok := value.([]any)
			if !ok {
				list = []any{value}
			}
			merged = append(merged, list...)
			continue
		}
		out[key.Value] = value
	}
	for _, source := range merged {
		fields, ok := source.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("line %d: << merges something that is not a map; correct the alias", n.Line)
		}
		for key, value := range fields {
			if _, set := out[key]; !set {
				out[key] = value
			}
		}
	}
	return out, nil
}

func scalar(n *yaml.Node) (any, error) {
	switch n.Tag {
	case "!!null":
		return nil, nil
	case "!!bool", "!!int", "!!float", "!!binary":
		var value any
		err := n.Decode(&value)
		switch v := value.(type) {
		case int:
			value = int64(v)
		case uint64:
			value = float64(v)
		case float64:
			if math.IsNaN(v) || math.IsInf(v, 0) {
				err = errors.New("JSON has no such number")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %q: %w; put it in quotes", n.Line, n.Value, err)
		}
		return value, nil
	}
	if n.Style == 0 {
		// kubectl and Helm read YAML 1.1, and a file must mean the same here.
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	return n.Value, nil
}
