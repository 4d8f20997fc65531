package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

var (
	errTemplate         = errors.New("this is a template, not a manifest; render it first, as with helm template")
	errTooDeep          = fmt.Errorf("nested more than %d levels deep; flatten it, or remove the alias that refers to itself", maxDepth)
	errTooManyValues    = fmt.Errorf("more than %d values in one document or JSON stream; split it, or load only the CRDs", maxValues)
	errTooManyDocuments = fmt.Errorf("more than %d documents; load only the CRDs", maxDocuments)
	errAliases          = fmt.Errorf("YAML aliases expand to more than %d MiB; remove them", maxAliasCost>>20)
)

// document is one JSON value of the input, or the reason why there is none.
type document struct {
	line  int
	value any
	err   error
	// otherKind is all that is kept of a document that has nothing to do with CRDs.
	otherKind string
}

// newDocument takes, beside an error, what could be told of the value.
func newDocument(line int, value any, err error) document {
	doc := jsonvalue.AsObject(value)
	if kind := jsonvalue.AsString(doc["kind"]); kind != "" && kind != "List" && !strings.HasPrefix(kind, crd.Kind) && !inCRDGroup(doc) {
		return document{line: line, otherKind: kind}
	}
	return document{line: line, value: value, err: err}
}

func parse(c chunk, aliasCost *atomic.Int64) []document {
	// The parsers take up to 250 bytes for each value, and have no limit of their own.
	values := 0
	for _, indicator := range []byte("-?:,[{") {
		values += bytes.Count(c.text, []byte{indicator})
	}
	if values > maxValues {
		return []document{newDocument(c.line, typeOf(c.text), errTooManyValues)}
	}
	if docs, ok := parseJSON(c); ok {
		return docs
	}
	value, err := parseYAML(c, aliasCost)
	if err != nil {
		value = typeOf(c.text)
	} else if value == nil {
		return nil
	}
	return []document{newDocument(c.line, value, err)}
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
		if len(docs) > maxDocuments {
			return []document{{line: c.line, err: errTooManyDocuments}}, true
		}
		if err := decoder.Decode(&raw); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line += bytes.Count(c.text[counted:start], []byte("\n"))
		counted = start

		var value any
		duplicates, err := kjson.UnmarshalStrict(raw, &value, kjson.DisallowDuplicateFields)
		switch {
		case err != nil:
			err = fmt.Errorf("%w; correct the JSON", err)
		case len(duplicates) > 0:
			err = fmt.Errorf("%w; remove the duplicate key", duplicates[0])
		case deeperThan(value, maxDepth):
			err = errTooDeep
		}
		docs = append(docs, newDocument(line, value, err))
	}
}

func deeperThan(value any, depth int) bool {
	if depth < 0 {
		return true
	}
	for _, v := range jsonvalue.AsObject(value) {
		if deeperThan(v, depth-1) {
			return true
		}
	}
	for _, v := range jsonvalue.AsList(value) {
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
