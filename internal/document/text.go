package document

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns data as UTF-8 with no byte order mark.
func decodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", bytes.Count(text, []byte("\n"))+1)
	case bytes.HasSuffix(text, []byte("\ufffd")):
		return nil, errors.New("the UTF-16 text is cut short; save the file again, as UTF-8")
	}
	// Joining files with cat leaves their marks at the start of a line.
	for _, end := range []string{"\r\n", "\r", "\n\ufeff"} {
		text = bytes.ReplaceAll(text, []byte(end), []byte("\n"))
	}
	return text, nil
}

// chunk is the text between two document markers, from its first content on.
type chunk struct {
	file  string
	first bool // in its file
	line  int
	text  []byte
}

// split cuts text at YAML's document markers, which no scalar may hold. A YAML
// decoder cannot go on after a flaw in one document. Apimachinery's YAMLReader
// can, but gives no line, and refuses a document that starts on its marker's line.
func split(file string, text []byte) []chunk {
	var chunks []chunk
	number, open := 0, false
	for rest := text; len(rest) > 0 && len(chunks) <= maxDocuments; {
		line, next, _ := bytes.Cut(rest, []byte("\n"))
		number++
		if isMarker(line) {
			open, line, rest = false, line[3:], rest[3:]
		}
		if trimmed := bytes.TrimSpace(line); !open && len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML")) {
			open, chunks = true, append(chunks, chunk{file, len(chunks) == 0, number, rest[:0]})
		}
		if open {
			last := &chunks[len(chunks)-1]
			last.text = last.text[:len(last.text)+len(rest)-len(next)]
		}
		rest = next
	}
	return chunks
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || line[3] == ' ' || line[3] == '\t')
}
