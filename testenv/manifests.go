package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"

	"github.com/reconcilekit/reconcilekit/internal/document"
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

// manifest is one object of a file.
type manifest struct {
	metav1.TypeMeta
	origin string
	json   []byte
}

// input reads the files.
func (m *Manifests) input() *document.Input {
	var input document.Input
	for _, path := range m.paths {
		input.AddPath(path)
	}
	for _, fsys := range m.fsys {
		input.AddFS(fsys, "")
	}
	return &input
}

// read returns the objects that it can read, and what is wrong with the rest.
func (m *Manifests) read() (docs []manifest, err error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	var errs []error
	for _, doc := range m.input().Parse() {
		if doc.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", doc.Place(), doc.Err))
		}
		for _, obj := range doc.Objects {
			text, err := json.Marshal(obj)
			errs = append(errs, err)
			docs = append(docs, manifest{metav1.TypeMeta{APIVersion: obj.APIVersion(), Kind: obj.Kind()}, doc.Place(), text})
		}
	}
	return docs, errors.Join(errs...)
}

// decode returns the documents of the kind T. An unknown field is an error.
func decode[T any](docs []manifest, gv schema.GroupVersion) (objects []*T, err error) {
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
