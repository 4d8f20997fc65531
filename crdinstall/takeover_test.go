package crdinstall_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// stored is what a cluster held after the installer of a release had applied Manifest.
type stored struct {
	Release       string
	Manifest, CRD *crd
	Object        *unstructured.Unstructured
}

// restore puts a file of testdata/6ccb1d5 into the cluster, with its managedFields.
func (c *cluster) restore(name string) stored {
	t, ctx := c.t, c.t.Context()
	data, err := os.ReadFile("testdata/6ccb1d5/" + name + ".json")
	require.NoError(t, err)
	var s stored
	require.NoError(t, json.Unmarshal(data, &s))
	owners := func(o metav1.Object) []byte {
		patch, err := json.Marshal(object{"metadata": object{"managedFields": o.GetManagedFields()}})
		require.NoError(t, err)
		return patch
	}

	// The object is stored in the first version that the CRD ever stored.
	first, version := s.CRD.DeepCopy(), s.CRD.Status.StoredVersions[0]
	for i, v := range first.Spec.Versions {
		first.Spec.Versions[i].Storage = v.Name == version
	}
	c.install(first)
	c.create(first, version, s.Object.GetName(), s.Object.Object["spec"].(object))
	_, err = c.objects(first, version).Patch(ctx, s.Object.GetName(), types.MergePatchType, owners(s.Object), metav1.PatchOptions{})
	require.NoError(t, err)
	c.edit(first, func(live *crd) { live.Spec, live.Annotations = s.CRD.Spec, s.CRD.Annotations })
	live, err := c.crds.Patch(ctx, first.Name, types.MergePatchType, owners(s.CRD), metav1.PatchOptions{})
	require.NoError(t, err)
	require.Equal(t, s.CRD.Status.StoredVersions, live.Status.StoredVersions)
	return s
}

func TestCRDsThatTheLastReleaseWroteAreTakenOverWithNothingLost(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"with-release", "without-release", "keep-conversion", "stopped-migration"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			s := c.restore(name)
			c.removeAfterwards(release{set: c.set(s.Manifest)})
			opts := crdinstall.Options{Release: s.Release, Migrate: true}
			want := crdinstall.Unchanged
			if name == "stopped-migration" {
				want = crdinstall.Migrated
			}
			assert.Equal(t, want, c.mustApply(opts, s.Manifest))
			assert.Equal(t, want == crdinstall.Unchanged, len(c.writes()) == 0)

			next := s.Manifest.DeepCopy()
			next.Labels = nil
			for _, v := range next.Spec.Versions {
				v.Schema.OpenAPIV3Schema.Properties["spec"].Properties["note"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
			}
			assert.Equal(t, crdinstall.Updated, c.mustApply(opts, next))
			assert.Equal(t, crdinstall.Yielded, c.mustApply(opts, s.Manifest))

			live := c.live(next)
			assert.Equal(t, s.CRD.Spec.Conversion, live.Spec.Conversion)
			assert.Equal(t, map[string]string{"theirs": "1"}, live.Labels)
			assert.Equal(t, s.Release, live.Annotations[crdinstall.ReleaseAnnotation])
			c.assertSpecs(next, next.Spec.Versions[0].Name, map[string]object{"a": s.Object.Object["spec"].(object)})
		})
	}
}

// Clusters hold these digests, so every later release must compute the same.
func TestTheDigestOfAReplacedManifestNeverChanges(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.group = "digest.example.com"
	c.removeAfterwards(release{set: c.set(c.widgets(size))})
	c.install(c.widgets(size))
	c.install(c.widgets(sizeAndColor))
	assert.Equal(t, "e6f2f00d95c98b80", c.live(c.widgets(size)).Annotations["reconcilekit.dev/replaced"])
}
