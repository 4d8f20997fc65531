package crdinstall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
)

var (
	errTemplate = errors.New("this is a template, not a manifest; render it first, as with helm template")
	errTooDeep  = fmt.Errorf("nested more than %d levels deep; flatten it, or remove the alias that refers to itself", maxDepth)
	errAliases  = fmt.Errorf("YAML aliases expand to more than %d MiB; remove them", maxAliasCost>>20)
)

// document is one JSON value of the input, or the reason why there is none.
type document struct {
	line  int
	value any
	err   error
}

func parse(c chunk, aliasCost *atomic.Int64) []document {
	if docs, ok := parseJSON(c); ok {
		return docs
	}
	value, err := parseYAML(c, aliasCost)
	if err == nil && value == nil {
		return nil
	}
	return []document{{c.line, value, err}}
}

// parseJSON reads a stream of JSON values. YAML will not do for that: it has
// neither streams without markers nor surrogate pairs.
func parseJSON(c chunk) (docs []document, ok bool) {
	if first := bytes.TrimSpace(c.text)[0]; first != '{' && first != '[' {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(c.text))
	line, counted := c.line, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line += bytes.Count(c.text[counted:start], []byte("\n"))
		counted = start

		doc := document{line: line}
		duplicates, err := kjson.UnmarshalStrict(raw, &doc.value, kjson.DisallowDuplicateFields)
		switch {
		case err != nil:
			doc.err = fmt.Errorf("%w; correct the JSON", err)
		case len(duplicates) > 0:
			doc.err = fmt.Errorf("%w; remove the duplicate key", duplicates[0])
		case deeperThan(doc.value, maxDepth):
			doc.err = errTooDeep
		}
		docs = append(docs, doc)
	}
}

func deeperThan(value any, depth int) bool {
	if depth < 0 {
		return true
	}
	for _, v := range asObject(value) {
		if deeperThan(v, depth-1) {
			return true
		}
	}
	for _, v := range asList(value) {
		if deeperThan(v, depth-1) {
			return true
		}
	}
	return false
}

func parseYAML(c chunk, aliasCost *atomic.Int64) (any, error) {
	var root, rest yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(c.text))
	err := decoder.Decode(&root)
	if err == nil {
		// The decoder stops silently at the end of the first value.
		if err = decoder.Decode(&rest); err == nil {
			err = errors.New("text follows the end of the document")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, syntaxError(c, err)
	}
	if len(root.Content) == 0 {
		return nil, nil
	}
	return converter{c.line - 1, aliasCost}.value(root.Content[0], 0, false)
}

// converter turns YAML nodes into JSON values.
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

func (c converter) mapping(n *yaml.Node, depth int, aliased bool) (object, error) {
	out := make(object, len(n.Content)/2)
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
		if asObject(source) == nil {
			return nil, fmt.Errorf("line %d: << merges something that is not a map; correct the alias", n.Line+c.lineOffset)
		}
		for key, value := range asObject(source) {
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
