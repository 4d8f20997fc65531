package crdinstall_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// release is a folder PROJECT/VERSION of published manifests under CRD_CORPUS.
type release struct {
	version string
	set     *crdinstall.Set
	// defs and documents are the same CRDs, as kubectl's decoder reads them.
	defs      []*crd
	documents []json.RawMessage
}

func corpus(tb testing.TB, path string) string {
	root := os.Getenv("CRD_CORPUS")
	if root == "" {
		tb.Skip("CRD_CORPUS is not set")
	}
	return filepath.Join(root, path)
}

// corpusServer trades a kube-apiserver's memory for its time, as large CRDs make
// much garbage.
func corpusServer(t *testing.T) *testenv.Server {
	t.Setenv("GOGC", "400")
	t.Setenv("GOMEMLIMIT", "4GiB")
	return ownServer(t)
}

func loadRelease(t *testing.T, path string) release {
	dir := corpus(t, path)
	set, err := crdinstall.LoadPaths(dir)
	require.NoError(t, err)
	r := release{version: filepath.Base(dir), set: set}
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, file := range files {
		if filepath.Ext(file) == ".md" {
			continue
		}
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(string(data)), 4096); ; {
			var document json.RawMessage
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			var kind metav1.TypeMeta
			if json.Unmarshal(document, &kind) != nil || kind.Kind != "CustomResourceDefinition" {
				continue
			}
			def := &crd{}
			require.NoError(t, json.Unmarshal(document, def))
			if c := def.Spec.Conversion; c != nil && c.Webhook != nil && string(*caBundle(def)) == "\n" {
				*caBundle(def) = nil
			}
			r.defs, r.documents = append(r.defs, def), append(r.documents, document)
		}
	}
	require.Len(t, set.Names(), len(r.defs))
	return r
}

// applyRelease applies r, and holds that it is then live and settled.
func (c *cluster) applyRelease(r release, migrate bool) {
	c.t.Helper()
	installer := c.installer(crdinstall.Options{Release: r.version, Migrate: migrate})
	_, err := installer.Apply(c.t.Context(), r.set)
	require.NoError(c.t, err)
	for _, def := range r.defs {
		c.assertAsShipped(def)
	}
	c.counter.Reset()
	_, err = installer.Apply(c.t.Context(), r.set)
	require.NoError(c.t, err)
	assert.Empty(c.t, c.writes())
	assert.Len(c.t, c.counter.Requests().For(crds), len(r.defs), "not even a dry run")
}

func (c *cluster) removeAfterwards(releases ...release) {
	c.t.Cleanup(func() {
		for _, r := range releases {
			_, err := c.installer(crdinstall.Options{Force: true}).Delete(context.Background(), r.set)
			assert.NoError(c.t, err)
		}
	})
}

func TestCorpusSetsInstallAndSettleOrAreRefusedWithARemedy(t *testing.T) {
	remedies := map[string]string{
		"argo-events/v1.2.3":        "convert it to apiextensions.k8s.io/v1",
		"calico-list/v3.14.0-0.dev": "convert it to apiextensions.k8s.io/v1",
		"cert-manager-helm/v1.17.4": "helm template",
		"kueue-helm/v0.19.2":        "helm template",
	}
	dirs, err := filepath.Glob(corpus(t, "*/v*"))
	require.NoError(t, err)
	require.Greater(t, len(dirs), len(remedies))
	srv := corpusServer(t)
	for _, dir := range dirs {
		path := filepath.Base(filepath.Dir(dir)) + "/" + filepath.Base(dir)
		t.Run(path, func(t *testing.T) {
			if remedy, refused := remedies[path]; refused {
				_, err := crdinstall.LoadPaths(dir)
				var fault *crdinstall.ManifestError
				require.ErrorAs(t, err, &fault)
				assert.FileExists(t, fault.File)
				assert.Positive(t, fault.Document)
				assert.ErrorContains(t, fault, remedy)
				return
			}
			c, r := clusterOn(t, srv), loadRelease(t, path)
			c.removeAfterwards(r)
			c.applyRelease(r, false)
		})
	}
}

// installWith has another tool install r, or skips if that tool is absent.
func (c *cluster) installWith(tool string, r release) {
	t, dir := c.t, c.t.TempDir()
	if tool == "crdinstall" {
		_, err := c.installer(crdinstall.Options{Release: r.version}).Apply(t.Context(), r.set)
		require.NoError(t, err)
		return
	}
	write := func(name string, data []byte) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	write("kubeconfig", c.srv.Kubeconfig())
	write("chart/Chart.yaml", []byte("{apiVersion: v2, name: old, version: 1.0.0}"))
	for i, document := range r.documents {
		// A client-side apply keeps the manifest in an annotation, of at most 256 KiB.
		if tool != "kubectl client-side" || len(document) < 250<<10 {
			write("chart/crds/"+r.defs[i].Name+".json", document)
		}
	}
	args := map[string][]string{
		"kubectl client-side": {"kubectl", "apply", "--validate=false", "-f", "chart/crds"},
		"kubectl server-side": {"kubectl", "apply", "--validate=false", "--server-side", "-f", "chart/crds"},
		"helm":                {"helm", "install", strings.Split(c.group, ".")[0], "chart", "--namespace", namespace},
	}[tool]
	if _, err := exec.LookPath(args[0]); err != nil {
		t.Skip(err)
	}
	cmd := exec.CommandContext(t.Context(), args[0], append(args[1:], "--kubeconfig", "kubeconfig")...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestCorpusUpgradesEndAtTheNewManifestWhoeverInstalledTheOld(t *testing.T) {
	corpus(t, "")
	srv := corpusServer(t)
	loaded := map[string]release{}
	load := func(t *testing.T, path string) release {
		if loaded[path].set == nil {
			loaded[path] = loadRelease(t, path)
		}
		return loaded[path]
	}
	for _, u := range []struct {
		project, from, to string
		dropsStored       bool
	}{
		{"argo-events", "v1.4.3", "v1.9.11", false},
		{"cert-manager", "v1.1.0", "v1.21.1", false},
		{"flux-source-controller", "v0.21.2", "v1.2.5", false},
		{"flux-source-controller", "v0.21.2", "v1.9.1", true},
		{"flux-source-controller", "v1.2.5", "v1.9.1", true},
		{"gateway-api-standard", "v0.6.2", "v1.2.1", true},
		{"gateway-api-standard", "v0.6.2", "v1.6.1", true},
		{"gateway-api-standard", "v1.2.1", "v1.6.1", false},
		{"hephaestus", "v0.1.41", "v0.12.17", false},
		{"prometheus-operator", "v0.70.0", "v0.93.0", false},
	} {
		for _, tool := range []string{"crdinstall", "kubectl client-side", "kubectl server-side", "helm"} {
			t.Run(strings.Join([]string{u.project, u.from, u.to, tool}, " "), func(t *testing.T) {
				c, from, to := clusterOn(t, srv), load(t, u.project+"/"+u.from), load(t, u.project+"/"+u.to)
				c.removeAfterwards(from, to)
				c.installWith(tool, from)
				if u.dropsStored {
					c.counter.Reset()
					_, err := c.installer(crdinstall.Options{Release: u.to}).Apply(t.Context(), to.set)
					require.ErrorIs(t, err, crdinstall.ErrStoredVersion)
					assert.Empty(t, c.writes())
				}
				c.applyRelease(to, u.dropsStored)
			})
		}
	}
}

func TestCorpusFluxObjectsSurviveTheirMigration(t *testing.T) {
	from, to := loadRelease(t, "flux-source-controller/v1.2.5"), loadRelease(t, "flux-source-controller/v1.9.1")
	c := newCluster(t)
	c.removeAfterwards(to)
	c.applyRelease(from, false)
	def := func(kind string) *crd {
		return from.defs[slices.IndexFunc(from.defs, func(d *crd) bool { return d.Spec.Names.Kind == kind })]
	}
	chart := object{"interval": "1m", "chart": "app", "sourceRef": object{"kind": "HelmRepository", "name": "a"}}
	stored := map[string]*unstructured.Unstructured{}
	for kind, spec := range map[string]object{
		"Bucket":         {"interval": "1m", "bucketName": "b", "endpoint": "s3.example.com"},
		"GitRepository":  {"interval": "1m", "url": "https://example.com/a.git", "ref": object{"branch": "main"}},
		"HelmChart":      chart,
		"HelmRepository": {"interval": "1m", "url": "https://example.com/charts"},
		"OCIRepository":  {"interval": "1m", "url": "oci://example.com/a"},
	} {
		version := "v1beta2"
		if kind == "GitRepository" {
			version = "v1"
		}
		c.create(def(kind), version, "a", spec)
		var err error
		stored[kind], err = c.objects(def(kind), version).Get(t.Context(), "a", metav1.GetOptions{})
		require.NoError(t, err)
	}
	upgrade := func(migrate bool) error {
		c.counter.Reset()
		_, err := c.installer(crdinstall.Options{Release: to.version, Migrate: migrate}).Apply(t.Context(), to.set)
		assert.Empty(t, c.writes())
		return err
	}
	require.ErrorIs(t, upgrade(false), crdinstall.ErrStoredVersion)

	chart["valuesFile"] = "values.yaml"
	c.create(def("HelmChart"), "v1beta2", "legacy", chart)
	for _, migrate := range []bool{false, true} {
		assert.ErrorContains(t, upgrade(migrate), "spec.valuesFile would be pruned and is used by "+namespace+"/legacy")
	}
	require.NoError(t, c.objects(def("HelmChart"), "v1beta2").Delete(t.Context(), "legacy", metav1.DeleteOptions{}))

	c.applyRelease(to, true)
	for kind, before := range stored {
		assert.Equal(t, []string{"v1"}, c.live(def(kind)).Status.StoredVersions)
		c.assertSpecs(def(kind), "v1", map[string]object{"a": before.Object["spec"].(object)})
	}
}

func TestCorpusFluxObjectsUpgradeBesideALossyVersionOnlyIfThatIsAllowed(t *testing.T) {
	from, to := loadRelease(t, "flux-source-controller/v0.21.2"), loadRelease(t, "flux-source-controller/v1.2.5")
	c := newCluster(t)
	c.removeAfterwards(to)
	c.applyRelease(from, false)
	def := from.defs[slices.IndexFunc(from.defs, func(d *crd) bool { return d.Spec.Names.Kind == "HelmRepository" })]
	c.create(def, "v1beta1", "a", object{"interval": "1m", "url": "https://example.com/charts"})

	_, err := c.installer(crdinstall.Options{Release: to.version}).Apply(t.Context(), to.set)
	require.ErrorIs(t, err, crdinstall.ErrLossyVersion)
	_, err = c.installer(crdinstall.Options{Release: to.version, AllowLossyVersions: true}).Apply(t.Context(), to.set)
	require.NoError(t, err)
}

func BenchmarkLoadPrometheusOperator(b *testing.B) {
	dir := corpus(b, "prometheus-operator/v0.93.0")
	for b.Loop() {
		_, err := crdinstall.LoadPaths(dir)
		require.NoError(b, err)
	}
}
