package document

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	maxInput    = 64 << 20 // bytes in one load
	maxDocument = 16 << 20 // bytes in one document, and that aliases may add to one load
)

// Input is the text of one load. It takes no more after a file that cannot be
// read, which Parse reports.
type Input struct {
	// Only is the one kind that matters, if it is set. Of a document of another
	// kind and group, Parse keeps nothing but the kind, and overlooks any flaw.
	Only schema.GroupKind
	// Skipped describes the files that were left out, or are empty.
	Skipped []string

	size    int
	chunks  []chunk
	fault   *Document
	aliased atomic.Int64 // bytes that YAML aliases have added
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
	if in.ok(path, f.Close()) && !HasExtension(path) {
		// A shell's * names a README too.
		text, _ := decodeText(data)
		if strings.EqualFold(filepath.Ext(path), ".md") || !strings.Contains(text, in.Only.Kind) {
			in.Skipped = append(in.Skipped, path+": not a manifest")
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
			in.Skipped = append(in.Skipped, name+": hidden")
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case !HasExtension(path):
			in.Skipped = append(in.Skipped, name+": not a .yaml, .yml or .json file")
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
		in.Skipped = append(in.Skipped, name+": not a regular file")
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
	chunks, err := split(name, text)
	in.chunks = append(in.chunks, chunks...)
	if in.ok(name, err) && len(chunks) == 0 {
		in.Skipped = append(in.Skipped, name+": empty")
	}
}

// ok records the first error, and reports whether there has been none.
func (in *Input) ok(name string, err error) bool {
	if in.fault == nil && err != nil {
		in.fault = &Document{Origin: Origin{File: name}, Err: err}
	}
	return in.fault == nil
}

// HasExtension reports whether name is that of a YAML or JSON file.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}
