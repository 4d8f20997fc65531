package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Samples returns the objects in YAML or JSON files, or in folders of them such
// as kubebuilder's config/samples, for [Cluster.Create] and [Cluster.Delete]. It
// passes over kustomization and hidden files, and fails the test on any other
// that it cannot read.
func Samples(tb testing.TB, paths ...string) []client.Object {
	tb.Helper()
	objects, err := readSamples(paths)
	if err != nil {
		tb.Fatalf("faults: %v", err)
	}
	return objects
}

func readSamples(paths []string) (objects []client.Object, err error) {
	for _, root := range paths {
		files := []string{root}
		if entries, err := os.ReadDir(root); err == nil {
			files = nil
			for _, e := range slices.DeleteFunc(entries, isNoSample) {
				files = append(files, filepath.Join(root, e.Name()))
			}
		}
		for _, file := range files {
			found, err := readSampleFile(file)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("there is no object in %q", paths)
	}
	return objects, nil
}

func isNoSample(e fs.DirEntry) bool {
	name := strings.ToLower(e.Name())
	return e.IsDir() || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "kustomization.") ||
		!slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))
}

func readSampleFile(file string) (objects []client.Object, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	add := func(obj runtime.Object) error {
		objects = append(objects, obj.(*unstructured.Unstructured))
		return nil
	}
	documents := yaml.NewYAMLOrJSONDecoder(transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(transform.Nop)), 4096)
	for n := 1; ; n++ {
		var doc runtime.RawExtension
		var obj unstructured.Unstructured
		switch err = documents.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil, len(doc.Raw) == 0:
		case obj.UnmarshalJSON(doc.Raw) != nil: // That error would quote a Secret.
			err = errors.New("it is not an object with an apiVersion and a kind")
		case obj.IsList():
			err = obj.EachListItem(add)
		default:
			err = add(&obj)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", file, n, err)
		}
	}
}
