package crdinstall

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	maxInput     = 64 << 20 // bytes in one load
	maxAliasCost = 16 << 20 // bytes that YAML aliases may add to one load
	maxDepth     = 256      // nested maps and lists
	maxErrors    = 20       // faults reported by one load
)

// Load reads every .yaml, .yml and .json file in fsys and its folders, hidden
// ones aside. Other files, and documents of other kinds, are listed by
// [Set.Skipped]. Each fault in the input is a [*ManifestError], and so is
// finding no CRD.
func Load(fsys fs.FS) (*Set, error) {
	if fsys == nil {
		return nil, errors.New("load CRDs: the file system is nil")
	}
	var l loader
	if err := l.walk(fsys, ""); err != nil {
		return nil, err
	}
	return l.finish("file system")
}

// LoadPaths is [Load] for files and folders on disk. A file that is named here
// may have any extension.
func LoadPaths(paths ...string) (*Set, error) {
	if len(paths) == 0 {
		return nil, errors.New("load CRDs: no path given")
	}
	var l loader
	for _, path := range paths {
		if err := l.path(path); err != nil {
			return nil, err
		}
	}
	return l.finish(strings.Join(paths, ", "))
}

// LoadReader is [Load] for one stream of YAML or JSON. Errors call it name.
func LoadReader(name string, r io.Reader) (*Set, error) {
	var l loader
	data, err := l.read(name, r)
	if err == nil {
		err = l.add(name, data)
	}
	if err != nil {
		return nil, err
	}
	return l.finish(name)
}

// loader gathers the text of all input, so that it can be parsed in parallel.
type loader struct {
	size    int
	chunks  []chunk
	skipped []string
}

func hasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func (l *loader) path(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return l.walk(os.DirFS(path), path)
	}
	f, err := os.Open(path)
	if err != nil {
		return origin{file: path}.errorf("%w", err)
	}
	data, err := l.read(path, f)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if !hasManifestExtension(path) {
		// A shell's * names a README too.
		text, _ := decodeText(data)
		if strings.EqualFold(filepath.Ext(path), ".md") || !bytes.Contains(text, []byte(crdKind)) {
			l.skipped = append(l.skipped, path+": not a manifest")
			return nil
		}
	}
	return l.add(path, data)
}

func (l *loader) walk(fsys fs.FS, root string) error {
	return fs.WalkDir(fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		name := filepath.Join(root, path)
		switch {
		case err != nil:
			return origin{file: name}.errorf("%w", err)
		case path != "." && strings.HasPrefix(entry.Name(), "."):
			l.skipped = append(l.skipped, name+": hidden")
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir():
			return nil
		case !hasManifestExtension(path):
			l.skipped = append(l.skipped, name+": not a .yaml, .yml or .json file")
			return nil
		}
		// Stat follows a link, as in a mounted ConfigMap. Opening a pipe would block.
		if info, err := fs.Stat(fsys, path); err == nil && !info.Mode().IsRegular() {
			l.skipped = append(l.skipped, name+": not a regular file")
			return nil
		}
		f, err := fsys.Open(path)
		if err != nil {
			return origin{file: name}.errorf("%w", err)
		}
		data, err := l.read(name, f)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		return l.add(name, data)
	})
}

func (l *loader) read(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(maxInput-l.size+1)))
	if err != nil {
		return nil, origin{file: name}.errorf("%w", err)
	}
	if l.size += len(data); l.size > maxInput {
		return nil, origin{file: name}.errorf("the input is larger than %d MiB; load only the CRDs, or fewer at a time", maxInput>>20)
	}
	return data, nil
}

func (l *loader) add(name string, data []byte) error {
	text, err := decodeText(data)
	if err != nil {
		return origin{file: name}.errorf("%w", err)
	}
	chunks := split(name, text)
	if len(chunks) == 0 {
		l.skipped = append(l.skipped, name+": empty")
	}
	l.chunks = append(l.chunks, chunks...)
	return nil
}

func (l *loader) finish(input string) (*Set, error) {
	var aliasCost atomic.Int64
	parsed := make([][]document, len(l.chunks))
	inParallel(len(l.chunks), runtime.GOMAXPROCS(0), func(i int) { parsed[i] = parse(l.chunks[i], &aliasCost) })

	var found findings
	var number int
	for i, docs := range parsed {
		if l.chunks[i].first {
			number = 0
		}
		for _, doc := range docs {
			number++
			at := origin{l.chunks[i].file, number, doc.line}
			if doc.err != nil {
				found.errs = append(found.errs, at.errorf("%w", doc.err))
			} else {
				found.add(at, doc.value)
			}
		}
	}
	skipped := slices.Concat(l.skipped, found.skipped)
	if more := len(found.errs) - maxErrors; more > 0 {
		found.errs = append(found.errs[:maxErrors], fmt.Errorf("and %d more faults", more))
	}
	if len(found.errs) > 0 {
		return nil, errors.Join(found.errs...)
	}
	if len(found.crds) == 0 {
		var seen string
		if len(skipped) > 0 {
			seen = " (skipped " + sample(skipped[:min(3, len(skipped))], len(skipped)) + ")"
		}
		return nil, origin{file: input}.errorf("no %s found%s; point at the files that hold the CRDs", crdKind, seen)
	}
	return newSet(found.crds, skipped)
}
