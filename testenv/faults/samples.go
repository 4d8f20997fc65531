package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/document"
)

// Samples returns the objects in YAML or JSON files, or in a folder such as
// kubebuilder's config/samples and the folders in it, for [Cluster.Create] and [Cluster.Delete]. It
// passes over kustomization and hidden files, and fails the test on any other
// that it cannot read.
func Samples(tb testing.TB, paths ...string) []client.Object {
	tb.Helper()
	objects, err := ReadSamples(paths...)
	if err != nil {
		tb.Fatalf("faults: %v", err)
	}
	return objects
}

// ReadSamples is [Samples] for use outside a test.
func ReadSamples(paths ...string) (objects []client.Object, err error) {
	var input document.Input
	for _, path := range paths {
		input.AddPath(path)
	}
	for _, doc := range input.Parse() {
		if strings.HasPrefix(strings.ToLower(filepath.Base(doc.Origin.File)), "kustomization.") && doc.Origin.Document > 0 {
			continue
		}
		if doc.Err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Place(), doc.Err)
		}
		for _, obj := range doc.Objects {
			if obj.Kind() == "" {
				return nil, fmt.Errorf("%s: it is not an object with an apiVersion and a kind", doc.Place())
			}
			sample := &unstructured.Unstructured{Object: obj}
			if sample.GetName() == "" {
				return nil, fmt.Errorf("%s: it needs a metadata.name, by which later steps find it", doc.Place())
			}
			objects = append(objects, sample)
		}
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("there is no object in %q", paths)
	}
	return objects, nil
}
