package document

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// preamble is the markers, directives, comments and blank lines before a document.
var preamble = regexp.MustCompile(`^((---.*|\.\.\.|%YAML.*|[ \t]*(#.*)?)\n)*`)

func lines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// decodeText returns data as UTF-8 with no byte order mark.
func decodeText(data []byte) (string, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", lines(text)+1)
	}
	// Joining files with cat leaves their byte order marks at the start of a line.
	lineEnds := strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")
	return lineEnds.Replace(string(text)), nil
}

// chunk is the text between two document markers, from its first content on.
type chunk struct {
	file  string
	first bool // in its file
	line  int
	text  []byte
	err   error
}

// split cuts text into documents as kubectl does.
func split(file, text string) (chunks []chunk, err error) {
	// The reader drops a last line that fills its buffer and has no line end.
	reader := yaml.NewYAMLReader(bufio.NewReaderSize(strings.NewReader(text), len(text)+1))
	for line := 1; ; {
		whole, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return chunks, nil
		}
		if err != nil {
			// The reader's error quotes the line, which may hold a Secret.
			return nil, fmt.Errorf("text follows a --- in or after line %d; move it to a line of its own", line)
		}
		head := preamble.Find(whole)
		c := chunk{file: file, first: len(chunks) == 0, line: line + lines(head), text: whole[len(head):]}
		if len(c.text) > maxDocument {
			c.err = fmt.Errorf("the document is larger than %d MiB; split it", maxDocument>>20)
		}
		if len(c.text) > 0 {
			chunks = append(chunks, c)
		}
		line += lines(whole) + 1 // the marker that ended it
	}
}
