package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

// SyntaxError is the YAML parser's error, whose lines count from the start of Text.
type SyntaxError struct {
	error
	Text []byte
}

func parseYAML(c chunk, aliasCost *atomic.Int64) (any, error) {
	var root, rest yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(c.text))
	err := decoder.Decode(&root)
	if err == nil {
		// The decoder stops silently at the end of the first value.
		err = decoder.Decode(&rest)
	}
	switch {
	case err == nil:
		return nil, SyntaxError{errors.New("text follows the end of the document"), c.text}
	case strings.Contains(err.Error(), "exceeded max depth"):
		return nil, errTooDeep
	case !errors.Is(err, io.EOF):
		return nil, SyntaxError{err, c.text}
	case len(root.Content) == 0:
		return nil, nil
	}
	return converter{c.line - 1, aliasCost}.value(root.Content[0], 0, false)
}

// converter turns YAML nodes into JSON values, which no library call does safely.
// Node.Decode takes quadratic time in the size of a map, and reads dates, yes and
// no unlike kubectl. sigs.k8s.io/yaml either lets a duplicate key through or takes
// an override of a merged key for one. Neither counts the text that aliases repeat.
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

func (c converter) mapping(n *yaml.Node, depth int, aliased bool) (map[string]any, error) {
	out := make(map[string]any, len(n.Content)/2)
	var merged []any
	for i := 0; i < len(n.Content); i += 2 {
		key, line := n.Content[i], n.Content[i].Line+c.lineOffset
		keyAliased := key.Kind == yaml.AliasNode
		if keyAliased {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			// YAML reads {{ x }} as a map whose key is a map.
			return nil, fmt.Errorf("line %d: %w", line, ErrTemplate)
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
			return nil, fmt.Errorf("line %d: duplicate key %q already set above; remove one, or put --- between two documents", line, key.Value)
		}
		out[key.Value] = value
	}
	for _, source := range merged {
		fields, ok := source.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("line %d: << merges something that is not a map; correct the alias", n.Line+c.lineOffset)
		}
		for key, value := range fields {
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
