package crd

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// The type of a CRD, and its annotations.
const (
	Kind       = "CustomResourceDefinition"
	APIVersion = apiextensionsv1.GroupName + "/v1"

	ReleaseAnnotation   = "reconcilekit.dev/release"        // the release that wrote it
	ReplacedAnnotation  = "reconcilekit.dev/replaced"       // the digests of its earlier specs within that release
	AppliedAnnotation   = "reconcilekit.dev/applied"        // the digest of the manifest that was written last
	MigratingAnnotation = "reconcilekit.dev/migrating-from" // the versions that an unfinished migration found
)

// Content is the part of a CRD that a manifest decides.
type Content struct {
	Labels, Annotations map[string]string
	Finalizers          []string
	Spec                Spec
}

// Diff returns the first few paths at which c and other differ. The digests of
// manifests are no difference.
func (c Content) Diff(other Content) (paths []string) {
	const most = 10
	jsonvalue.Differences("", c.object(), other.object(), func(path string, _, _ any) bool {
		paths = append(paths, path)
		return len(paths) < most
	})
	return paths
}

func (c Content) object() jsonvalue.Object {
	values := func(in map[string]string) jsonvalue.Object {
		out := make(jsonvalue.Object, len(in))
		for key, value := range in {
			out[key] = value
		}
		delete(out, ReplacedAnnotation)
		delete(out, AppliedAnnotation)
		return out
	}
	return jsonvalue.Object{
		"metadata": jsonvalue.Object{"labels": values(c.Labels), "annotations": values(c.Annotations), "finalizers": strings.Join(c.Finalizers, " ")},
		"spec":     jsonvalue.Object(c.Spec.WithConversionOf(c.Spec)),
	}
}
