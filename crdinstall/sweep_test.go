package crdinstall_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// sweptCRD is a manifest with one version, whose spec has the given string fields.
func sweptCRD(kind, version string, fields ...string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.sweep.example.com}
spec:
  group: sweep.example.com
  scope: Cluster
  names: {plural: %[1]ss, kind: %[2]s}
  versions:
  - name: %[3]s
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {%[4]s: {type: string}}}
`, strings.ToLower(kind), kind, version, strings.Join(fields, ": {type: string}, "))
}

// The slow parts run only on kube-apiserver. On any server,
// TestAMigrationInterruptedAtAnyWriteIsFinished and
// TestAWebhooksMisleadingRefusalIsAnErrorInItsWords meet the same faults.
func TestApplySurvivesEveryFault(t *testing.T) {
	t.Parallel()
	t.Run("upgrade", sweptUpgrade{
		from: sweptCRD("Crate", "v1", "size", "unused"), fromVersion: "v1",
		to: sweptCRD("Crate", "v1", "size", "colour") + sweptCRD("Pallet", "v1", "size"),
	}.sweep)
	if !thorough() {
		return
	}
	t.Run("migration", sweptUpgrade{
		from: sweptCRD("Crate", "v1alpha1", "size"), fromVersion: "v1alpha1",
		to: sweptCRD("Crate", "v1", "size"),
	}.sweep)
}

func thorough() bool { return os.Getenv("KUBEBUILDER_ASSETS") != "" }

// sweptUpgrade is an upgrade to v1 of a CRD that has two objects.
type sweptUpgrade struct {
	from, fromVersion, to string
}

func (u sweptUpgrade) sweep(t *testing.T) {
	t.Parallel()
	scheme := runtime.NewScheme()
	if err := apiextensionsv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		var finished atomic.Bool
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error {
				err := sweptApply(ctx, cfg, u.to, "v2.0.0")
				if err == nil {
					finished.Store(true)
				}
				return err
			},
			Steps: []faults.Step{{
				Name: "apply",
				Do:   func(ctx context.Context) error { return u.installOld(ctx, c) },
				Check: func(ctx context.Context) error {
					if !finished.Load() {
						return errors.New("no Apply has succeeded")
					}
					return u.checkNew(ctx, c)
				},
			}},
		}
	}, faults.Options{
		Server: testenv.Options{Scheme: scheme, Controllers: testenv.NoControllers}, Setup: func(context.Context, *rest.Config) error { return nil },
		Skip: func(p faults.Point) bool {
			return !thorough() && (p.Fault == faults.DeniedNotFound || p.Fault == faults.DeniedConflict)
		},
	})
}

func sweptInstaller(cfg *rest.Config, manifests, release string) (*crdinstall.Installer, *crdinstall.Set, error) {
	set, err := crdinstall.LoadReader("crds.yaml", strings.NewReader(manifests))
	if err != nil {
		return nil, nil, err
	}
	in, err := crdinstall.New(cfg, crdinstall.Options{Release: release, Migrate: true, SettleTime: time.Second})
	return in, set, err
}

func sweptApply(ctx context.Context, cfg *rest.Config, manifests, release string) error {
	in, set, err := sweptInstaller(cfg, manifests, release)
	if err == nil {
		_, err = in.Apply(ctx, set)
	}
	return err
}

func sweptCrates(c faults.Cluster, version string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(c.Config).Resource(schema.GroupVersionResource{Group: "sweep.example.com", Version: version, Resource: "crates"})
}

func (u sweptUpgrade) installOld(ctx context.Context, c faults.Cluster) error {
	if err := sweptApply(ctx, c.Config, u.from, "v1.0.0"); err != nil {
		return err
	}
	// The server sleeps 2 s in a create if the CRD was established just now.
	var crd apiextensionsv1.CustomResourceDefinition
	if err := c.Client.Get(ctx, client.ObjectKey{Name: "crates.sweep.example.com"}, &crd); err != nil {
		return err
	}
	backdate := client.MergeFrom(crd.DeepCopy())
	for i := range crd.Status.Conditions {
		crd.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Minute))
	}
	if err := c.Client.Status().Patch(ctx, &crd, backdate); err != nil {
		return err
	}
	for _, name := range []string{"a", "b"} {
		_, err := sweptCrates(c, u.fromVersion).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "sweep.example.com/" + u.fromVersion, "kind": "Crate",
			"metadata": map[string]any{"name": name}, "spec": map[string]any{"size": "size of " + name},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

func (u sweptUpgrade) checkNew(ctx context.Context, c faults.Cluster) error {
	in, set, err := sweptInstaller(c.Config, u.to, "v2.0.0")
	if err != nil {
		return err
	}
	skews, err := in.Check(ctx, set)
	if err != nil {
		return err
	}
	for _, skew := range skews {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := c.Client.Get(ctx, client.ObjectKey{Name: skew.Name}, &crd); err != nil {
			return err
		}
		if skew.State != crdinstall.InSync || skew.Release != "v2.0.0" || !slices.Equal(crd.Status.StoredVersions, []string{"v1"}) {
			return fmt.Errorf("%+v, with stored versions %v", skew, crd.Status.StoredVersions)
		}
	}
	// This fails if an object is still stored in a version that was dropped.
	crates, err := sweptCrates(c, "v1").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var sizes []string
	for _, crate := range crates.Items {
		size, _, _ := unstructured.NestedString(crate.Object, "spec", "size")
		sizes = append(sizes, size)
	}
	if !slices.Equal(sizes, []string{"size of a", "size of b"}) {
		return fmt.Errorf("the objects now hold %q", sizes)
	}
	return nil
}
