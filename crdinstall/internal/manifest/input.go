// Package manifest reads CRDs from files as people save them. An [Input] gathers
// the text, and [Input.Parse] finds the CRDs in it.
package manifest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
)

const (
	maxInput     = 64 << 20  // bytes in one load
	maxAliasCost = 16 << 20  // bytes that YAML aliases may add to one load
	maxDocuments = 250_000   // in one load
	maxValues    = 2_000_000 // in one document
	maxDepth     = 256       // nested maps and lists
)

// Origin is the place of a document in the input. Document and Line count from
// 1, and are 0 for a whole file.
type Origin struct {
	File           string
	Document, Line int
}

func (o Origin) String() string {
	if o.Document == 0 {
		return o.File
	}
	return fmt.Sprintf("%s, document %d (line %d)", o.File, o.Document, o.Line)
}

// Fault is what is wrong with a file or a document.
type Fault struct {
	Origin Origin
	Err    error
}

// Input is the text of one load. It takes no more after a file that cannot be
// read, which Parse reports.
type Input struct {
	size, documents int
	files           []file
	skipped         []string
	fault           *Fault
}

type file struct {
	name   string
	chunks []chunk
}

// AddPath adds a folder, or a file with any extension.
func (in *Input) AddPath(path string) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		in.AddFS(os.DirFS(path), path)
		return
	}
	f, err := os.Open(path)
	if !in.ok(path, err) {
		return
	}
	data := in.read(path, f)
	if in.ok(path, f.Close()) && !hasManifestExtension(path) {
		// A shell's * names a README too.
		text, _ := decodeText(data)
		if strings.EqualFold(filepath.Ext(path), ".md") || !bytes.Contains(text, []byte(crd.Kind)) {
			in.skipped = append(in.skipped, path+": not a manifest")
			return
		}
	}
	in.add(path, data)
}

// AddFS adds the manifest files in fsys, and names them as if they were in root.
func (in *Input) AddFS(fsys fs.FS, root string) {
	in.ok(root, fs.WalkDir(fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		name := filepath.Join(root, path)
		switch {
		case !in.ok(name, err):
			return fs.SkipAll
		case path != "." && strings.HasPrefix(entry.Name(), "."):
			in.skipped = append(in.skipped, name+": hidden")
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case !hasManifestExtension(path):
			in.skipped = append(in.skipped, name+": not a .yaml, .yml or .json file")
		default:
			in.addFile(fsys, path, name)
		}
		return nil
	}))
}

// AddReader adds one stream of YAML or JSON.
func (in *Input) AddReader(name string, r io.Reader) { in.add(name, in.read(name, r)) }

func (in *Input) addFile(fsys fs.FS, path, name string) {
	// Stat follows a link, as in a mounted ConfigMap. Opening a pipe would block.
	if info, err := fs.Stat(fsys, path); err == nil && !info.Mode().IsRegular() {
		in.skipped = append(in.skipped, name+": not a regular file")
		return
	}
	if f, err := fsys.Open(path); in.ok(name, err) {
		in.AddReader(name, f)
		in.ok(name, f.Close())
	}
}

func (in *Input) read(name string, r io.Reader) []byte {
	data, err := io.ReadAll(io.LimitReader(r, int64(maxInput-in.size+1)))
	if in.size += len(data); in.size > maxInput {
		err = fmt.Errorf("the input is larger than %d MiB; load only the CRDs, or fewer at a time", maxInput>>20)
	}
	if !in.ok(name, err) {
		return nil
	}
	return data
}

func (in *Input) add(name string, data []byte) {
	text, err := decodeText(data)
	if !in.ok(name, err) {
		return
	}
	chunks := split(text)
	if in.documents += len(chunks); in.documents > maxDocuments {
		in.ok(name, errTooManyDocuments)
	}
	if len(chunks) == 0 {
		in.skipped = append(in.skipped, name+": empty")
	}
	in.files = append(in.files, file{name, chunks})
}

// ok records the first error, and reports whether there has been none.
func (in *Input) ok(name string, err error) bool {
	if in.fault == nil && err != nil {
		in.fault = &Fault{Origin{File: name}, err}
	}
	return in.fault == nil
}

func hasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}
