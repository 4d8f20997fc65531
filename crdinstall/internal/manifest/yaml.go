package manifest

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// converter turns YAML nodes into JSON values. Node.Decode will not do: its time
// is quadratic in the size of a map, its limit on aliases does not count their
// text, and it reads yes and no unlike kubectl.
type converter struct {
	lineOffset int
	aliasCost  *atomic.Int64
}

func (c converter) value(n *yaml.Node, depth int, aliased bool) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if err := c.charge(n, aliased); err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return c.value(n.Alias, depth, true)
	case yaml.MappingNode:
		return c.mapping(n, depth, aliased)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			var err error
			if list[i], err = c.value(item, depth+1, aliased); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return c.scalar(n)
	}
}

func (c converter) charge(n *yaml.Node, aliased bool) error {
	const nodeCost = 16
	if aliased && c.aliasCost.Add(int64(nodeCost+len(n.Value))) > maxAliasCost {
		return errAliases
	}
	return nil
}

func (c converter) mapping(n *yaml.Node, depth int, aliased bool) (jsonvalue.Object, error) {
	out := make(jsonvalue.Object, len(n.Content)/2)
	var merged []any
	for i := 0; i < len(n.Content); i += 2 {
		key, line := n.Content[i], n.Content[i].Line+c.lineOffset
		keyAliased := key.Kind == yaml.AliasNode
		if keyAliased {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			// YAML reads {{ x }} as a map whose key is a map.
			return nil, fmt.Errorf("line %d: %w", line, errTemplate)
		}
		if err := c.charge(key, aliased || keyAliased); err != nil {
			return nil, err
		}
		value, err := c.value(n.Content[i+1], depth+1, aliased)
		if err != nil {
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
		if _, duplicate := out[key.Value]; duplicate {
			return nil, fmt.Errorf("line %d: duplicate key %q; remove one, or put --- between two documents", line, key.Value)
		}
		out[key.Value] = value
	}
	for _, source := range merged {
		if jsonvalue.AsObject(source) == nil {
			return nil, fmt.Errorf("line %d: << merges something that is not a map; correct the alias", n.Line+c.lineOffset)
		}
		for key, value := range jsonvalue.AsObject(source) {
			if _, set := out[key]; !set {
				out[key] = value
			}
		}
	}
	return out, nil
}

func (c converter) scalar(n *yaml.Node) (any, error) {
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
			return nil, fmt.Errorf("line %d: %q: %w; put it in quotes", n.Line+c.lineOffset, n.Value, err)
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
