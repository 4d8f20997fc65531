package document

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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
	errTooDeep          = fmt.Errorf("nested more than %d levels deep; flatten it, or remove the alias that refers to itself", maxDepth)
	errTooManyValues    = fmt.Errorf("more than %d values in one document or JSON stream; split it, or load only the CRDs", maxValues)
	errTooManyDocuments = fmt.Errorf("more than %d documents; load only the CRDs", maxDocuments)
	errAliases          = fmt.Errorf("YAML aliases expand to more than %d MiB; remove them", maxAliasCost>>20)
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

func (in *Input) parse(c chunk) []Document {
	// The parsers take up to 250 bytes for each value, and have no limit of their own.
	values := 0
	for _, indicator := range []byte("-?:,[{") {
		values += bytes.Count(c.text, []byte{indicator})
	}
	if values > maxValues {
		return []Document{in.document(c.line, typeOf(c.text), errTooManyValues)}
	}
	if docs, ok := in.parseJSON(c); ok {
		return docs
	}
	value, err := parseYAML(c, &in.aliasCost)
	if err != nil {
		value = typeOf(c.text)
	} else if value == nil {
		return nil
	}
	return []Document{in.document(c.line, value, err)}
}

// parseJSON reads a stream of JSON values. YAML will not do for that: it has
// neither streams without markers nor surrogate pairs.
func (in *Input) parseJSON(c chunk) (docs []Document, ok bool) {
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
		if in.jsonDocuments.Add(1) > maxDocuments {
			return []Document{in.document(c.line, nil, errTooManyDocuments)}, true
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
		docs = append(docs, in.document(line, value, err))
	}
}

func deeperThan(value any, depth int) bool {
	inner, _ := value.([]any)
	if fields, ok := value.(map[string]any); ok {
		inner = slices.Collect(maps.Values(fields))
	}
	return depth < 0 || slices.ContainsFunc(inner, func(v any) bool { return deeperThan(v, depth-1) })
}

// typeOf returns the kind and apiVersion of a YAML document that does not parse.
// It returns nothing if there are two kinds, as where a marker is missing.
func typeOf(text []byte) map[string]any {
	found := map[string]any{}
	for _, m := range regexp.MustCompile(`(?m)^(kind|apiVersion): +["']?([\w./-]+)`).FindAllSubmatch(text, -1) {
		key, value := string(m[1]), string(m[2])
		if other, seen := found[key]; seen && other != value {
			return nil
		}
		found[key] = value
	}
	return found
}
