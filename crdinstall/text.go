package crdinstall

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeText returns data as UTF-8 with LF line ends and no byte order mark.
func decodeText(data []byte) ([]byte, error) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	if order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("the UTF-16 text is cut short; save the file again, as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	const bom = "\ufeff"
	data = bytes.TrimPrefix(data, []byte(bom))
	// Joining files with cat leaves their marks at the start of a line.
	for _, r := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n" + bom, "\n"}} {
		if bytes.Contains(data, []byte(r[0])) {
			data = bytes.ReplaceAll(data, []byte(r[0]), []byte(r[1]))
		}
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return data, nil
}

// chunk is the text between two document markers.
type chunk struct {
	file  string
	first bool // in its file
	line  int
	text  []byte
}

// split cuts text at YAML's document markers, which no scalar may hold, and
// leaves out the parts that have only comments and directives.
func split(file string, text []byte) []chunk {
	var chunks []chunk
	start, startLine := -1, 0
	end := func(at int) {
		if start >= 0 {
			chunks = append(chunks, chunk{file, len(chunks) == 0, startLine, text[start:at]})
		}
		start = -1
	}
	offset, number := 0, 0
	for line := range bytes.Lines(text) {
		number++
		next := offset + len(line)
		if isMarker(line) {
			end(offset)
			line = line[3:]
		}
		if start < 0 && hasContent(line) {
			start, startLine = next-len(line), number
		}
		offset = next
	}
	end(len(text))
	return chunks
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || line[3] == ' ' || line[3] == '\t' || line[3] == '\n')
}

func hasContent(line []byte) bool {
	trimmed := bytes.TrimSpace(line)
	return len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML"))
}
