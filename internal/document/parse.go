package document

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"k8s.io/client-go/util/workqueue"
	kjson "sigs.k8s.io/json"
)

// ErrTemplate is the fault of a document that Helm has yet to render.
var ErrTemplate = errors.New("this is a template, not a manifest; render it first, as with helm template")

var (
	templateAction = regexp.MustCompile(`\{\{-|(?m:^[ -]*|: "?)\{\{`)
	typeField      = regexp.MustCompile(`(?m)^(kind|apiVersion): +["']?([\w./-]+)`)
)

// Parse parses the documents in parallel, and returns those that are not empty
// in the input's order. After a file that cannot be read it returns only that fault.
func (in *Input) Parse() []Document {
	if in.fault != nil {
		return []Document{*in.fault}
	}
	parsed := make([][]Document, len(in.chunks))
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), len(parsed), func(i int) {
		parsed[i] = in.parse(in.chunks[i])
	})
	number := 0
	for i, c := range in.chunks {
		if c.first {
			number = 0
		}
		for j := range parsed[i] {
			number++
			parsed[i][j].Origin.File, parsed[i][j].Origin.Document = c.file, number
		}
	}
	return slices.Concat(parsed...)
}

func (in *Input) parse(c chunk) []Document {
	if c.err != nil {
		return []Document{in.document(c.line, typeOf(c.text), c.err)}
	}
	if docs, ok := in.parseJSON(c); ok {
		return docs
	}
	value, err := parseYAML(c.text, &in.aliased)
	switch {
	case err != nil && templateAction.Match(c.text):
		value, err = typeOf(c.text), fmt.Errorf("%w (%w)", ErrTemplate, err)
	case err != nil:
		value, err = typeOf(c.text), fmt.Errorf("%w (lines count from the start of the document)", err)
	case value == nil:
		return nil
	}
	return []Document{in.document(c.line, value, err)}
}

// parseJSON reads a stream of JSON values. YAML will not do for that: it has
// neither streams without markers nor surrogate pairs.
func (in *Input) parseJSON(c chunk) (docs []Document, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(c.text))
	line, counted := c.line, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line += lines(c.text[counted:start])
		counted = start

		var value any
		duplicates, err := kjson.UnmarshalStrict(raw, &value, kjson.DisallowDuplicateFields)
		if err = errors.Join(append(duplicates, err)...); err != nil || value != nil {
			docs = append(docs, in.document(line, value, err))
		}
	}
}

// document takes, beside an error, what could be told of the value.
func (in *Input) document(line int, value any, err error) Document {
	obj := asObject(value)
	if kind := obj.Kind(); kind != "" && kind != "List" && !strings.HasPrefix(kind, in.Only.Kind) && !strings.HasPrefix(obj.APIVersion(), in.Only.Group+"/") {
		return Document{Origin: Origin{Line: line}, OtherKind: kind}
	}
	if err != nil {
		return Document{Origin: Origin{Line: line}, Err: err}
	}
	return Document{Origin: Origin{Line: line}, Objects: appendObjects(nil, value)}
}

// typeOf returns the kind and apiVersion of a YAML document that does not parse.
// It returns nothing if there are two kinds, as where a marker is missing.
func typeOf(text []byte) map[string]any {
	found := map[string]any{}
	for _, m := range typeField.FindAllSubmatch(text, -1) {
		key, value := string(m[1]), string(m[2])
		if other, seen := found[key]; seen && other != value {
			return nil
		}
		found[key] = value
	}
	return found
}
