package testenv

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Manifests names YAML or JSON files. [Paths] and [FS] make one.
type Manifests struct {
	paths []string
	fsys  []fs.FS
}

// Paths names files and folders on disk. Of a folder, and the folders in it,
// the .yaml, .yml and .json files are read.
func Paths(paths ...string) *Manifests { return &Manifests{paths: slices.Clone(paths)} }

// FS names the .yaml, .yml and .json files of file systems, such as an embed.FS.
func FS(fsys ...fs.FS) *Manifests { return &Manifests{fsys: slices.Clone(fsys)} }

func (m *Manifests) check() error {
	if m == nil || len(m.paths)+len(m.fsys) == 0 {
		return errors.New("no file is named")
	}
	if slices.ContainsFunc(m.fsys, func(fsys fs.FS) bool { return fsys == nil }) {
		return errors.New("a file system is nil")
	}
	return nil
}

// document is one object of a file.
type document struct {
	metav1.TypeMeta
	origin string
	json   []byte
}

// read returns the documents that it can read, and what is wrong with the rest.
func (m *Manifests) read() (docs []document, err error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	var errs []error
	walk := func(fsys fs.FS, root, dir string) {
		err := fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case name != root && strings.HasPrefix(entry.Name(), "."):
				if entry.IsDir() {
					return fs.SkipDir
				}
			case !entry.IsDir() && (name == root || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))):
				found, err := readFile(fsys, name, filepath.Join(dir, name))
				docs, errs = append(docs, found...), append(errs, err)
			}
			return nil
		})
		errs = append(errs, err)
	}
	for _, p := range m.paths {
		switch info, err := os.Stat(p); {
		case err != nil:
			errs = append(errs, err)
		case info.IsDir():
			walk(os.DirFS(p), ".", p)
		default:
			walk(os.DirFS(filepath.Dir(p)), filepath.Base(p), filepath.Dir(p))
		}
	}
	for _, fsys := range m.fsys {
		walk(fsys, ".", "")
	}
	return docs, errors.Join(errs...)
}

func readFile(fsys fs.FS, name, shown string) (docs []document, err error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	reader := utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop))))
	var errs []error
	for n := 1; ; n++ {
		origin := fmt.Sprintf("%s, document %d", shown, n)
		text, err := reader.Read()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				errs = append(errs, fmt.Errorf("%s: %w", origin, err))
			}
			return docs, errors.Join(errs...)
		}
		if text, err = yaml.YAMLToJSONStrict(text); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", origin, err))
		}
		docs = append(docs, objectsIn(text, origin)...)
	}
}

// objectsIn returns an object, the items of a list, or nothing for any other
// document, such as a kustomize patch.
func objectsIn(text []byte, origin string) (docs []document) {
	var head struct {
		metav1.TypeMeta
		Items []json.RawMessage
	}
	if json.Unmarshal(text, &head) != nil {
		return nil
	}
	if !strings.HasSuffix(head.Kind, "List") {
		return []document{{head.TypeMeta, origin, text}}
	}
	for _, item := range head.Items {
		docs = append(docs, objectsIn(item, origin)...)
	}
	return docs
}

// decode returns the documents of the kind T. An unknown field is an error.
func decode[T any](docs []document, gv schema.GroupVersion) (objects []*T, err error) {
	for _, doc := range docs {
		if doc.Kind != reflect.TypeFor[T]().Name() {
			continue
		}
		if doc.APIVersion != gv.String() {
			return nil, fmt.Errorf("%s: the apiVersion of a %s must be %s, not %q", doc.origin, doc.Kind, gv, doc.APIVersion)
		}
		obj := new(T)
		unknown, err := strictjson.UnmarshalStrict(doc.json, obj)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return nil, fmt.Errorf("%s: %w", doc.origin, err)
		}
		objects = append(objects, obj)
	}
	return objects, nil
}
