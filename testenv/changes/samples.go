package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// cast is the samples, by the part that each plays.
type cast struct {
	// namespaces has those among the samples, and those that the others only name.
	namespaces []*unstructured.Unstructured
	// fixtures are the other objects of built-in kinds, and shared those that have no
	// namespace. They are there before the operator starts.
	fixtures, shared []*unstructured.Unstructured
	// copies names the fixtures that the sweep has added.
	copies   []string
	subjects []subject
	crds     []apiextensionsv1.CustomResourceDefinition
	// home is the namespace of all subjects and fixtures, if they have the same.
	home string
}

// subject is a sample of a custom kind.
type subject struct {
	*unstructured.Unstructured
	id      state.ID
	version *version
}

func (s subject) schema() plan.Schema { return *s.version.Schema.OpenAPIV3Schema }

// with returns a copy that has the spec of doc.
func (s subject) with(doc plan.Object) *unstructured.Unstructured {
	obj := s.DeepCopy()
	obj.Object["spec"] = runtime.DeepCopyJSONValue(doc["spec"])
	return obj
}

// readCast sorts the samples by what the session's server has.
func readCast(ctx context.Context, s *session, samples []client.Object) (*cast, error) {
	crds, err := listCRDs(ctx, s)
	if err != nil {
		return nil, err
	}
	c, homes := &cast{crds: crds}, map[string]bool{}
	for _, sample := range samples {
		obj, err := asManifest(sample, s.Server.Client())
		if err != nil {
			return nil, err
		}
		gvk := obj.GroupVersionKind()
		mapping, err := s.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		if err != nil {
			return nil, fmt.Errorf("the sample %s %s fits no CRD: %w", gvk.Kind, obj.GetName(), err)
		}
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
		if mapping.Scope == meta.RESTScopeRoot {
			obj.SetNamespace("")
		}
		switch served := servedVersion(crds, gvk); {
		case mapping.Resource.Resource == "customresourcedefinitions": // One folder may hold both.
			continue
		case gvk.GroupKind() == schema.GroupKind{Kind: "Namespace"}:
			c.namespaces, homes[obj.GetName()] = append(c.namespaces, obj), true
			continue
		case served != nil:
			id := state.ID{Group: gvk.Group, Resource: mapping.Resource.Resource, Namespace: obj.GetNamespace(), Name: obj.GetName()}
			if c.isSubject(id) {
				return nil, fmt.Errorf("the sample %s %s is given twice", gvk.Kind, obj.GetName())
			}
			c.subjects = append(c.subjects, subject{obj, id, served})
		case obj.GetNamespace() == "":
			c.shared = append(c.shared, obj)
			continue
		default:
			c.fixtures = append(c.fixtures, obj)
		}
		homes[obj.GetNamespace()] = true
	}
	if len(c.subjects) == 0 {
		return nil, errors.New("no sample is of a kind that a CRD defines")
	}
	for _, home := range slices.Sorted(maps.Keys(homes)) {
		if len(homes) == 1 {
			c.home = home
		}
		if home != "" && !slices.ContainsFunc(c.namespaces, func(ns *unstructured.Unstructured) bool { return ns.GetName() == home }) {
			c.namespaces = append(c.namespaces, &unstructured.Unstructured{Object: plan.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": plan.Object{"name": home}}})
		}
	}
	return c, nil
}

func listCRDs(ctx context.Context, s *session) ([]apiextensionsv1.CustomResourceDefinition, error) {
	api, err := crdclient.NewForConfig(s.Server.Config())
	if err != nil {
		return nil, err
	}
	all, err := api.CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the CRDs: %w", err)
	}
	return all.Items, nil
}

// servedVersion returns nil if no CRD serves the kind in that version.
func servedVersion(crds []apiextensionsv1.CustomResourceDefinition, gvk schema.GroupVersionKind) *version {
	for _, crd := range crds {
		for _, v := range crd.Spec.Versions {
			if v.Served && gvk == (schema.GroupVersionKind{Group: crd.Spec.Group, Version: v.Name, Kind: crd.Spec.Names.Kind}) {
				return &v
			}
		}
	}
	return nil
}

// asManifest returns a copy without what a server adds, since a sample may come from kubectl get.
func asManifest(sample client.Object, c client.Client) (*unstructured.Unstructured, error) {
	gvk, err := c.GroupVersionKindFor(sample)
	if err != nil {
		return nil, fmt.Errorf("a sample that is a Go type needs Options.Server.Scheme: %w", err)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(sample.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(gvk)
	delete(content, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(content, "metadata", name)
	}
	return obj, nil
}

// prepare makes all but the subjects. Each place, if there are any, stands for c.home.
func (c *cast) prepare(ctx context.Context, s *session, places ...string) (err error) {
	for _, obj := range c.shared {
		if _, err := createAt(ctx, s.client, obj, ""); err != nil {
			return err
		}
	}
	if len(places) == 0 {
		places = []string{""}
	}
	for i := 0; i < len(places) && err == nil; i++ {
		err = c.preparePlace(ctx, s, places[i])
	}
	return err
}

func (c *cast) preparePlace(ctx context.Context, s *session, place string) error {
	for _, ns := range c.namespaces {
		ns = ns.DeepCopy()
		ns.SetName(cmp.Or(place, ns.GetName()))
		// A namespace is slow to delete, so the run must not take it for its own.
		err := s.Server.Client().Apply(ctx, client.ApplyConfigurationFromUnstructured(ns), client.FieldOwner("sweep"), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("create the namespace %s: %w", ns.GetName(), err)
		}
	}
	for _, obj := range c.fixtures {
		if _, err := createAt(ctx, s.client, obj, place); err != nil {
			return err
		}
	}
	return nil
}

// check has the server judge each sample, in a session that is prepared.
func (c *cast) check(ctx context.Context, s *session) error {
	for _, sample := range c.subjects {
		if _, err := createAt(ctx, client.NewDryRunClient(s.client), sample.Unstructured, ""); err != nil {
			return err
		}
	}
	return nil
}

func (c *cast) isSubject(id state.ID) bool {
	return slices.ContainsFunc(c.subjects, func(s subject) bool { return s.id == id })
}

func moved(obj *unstructured.Unstructured, place string) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetNamespace(cmp.Or(place, obj.GetNamespace()))
	return obj
}

func createAt(ctx context.Context, c client.Client, obj *unstructured.Unstructured, place string) (stored *unstructured.Unstructured, _ error) {
	stored = moved(obj, place)
	if err := c.Create(ctx, stored); err != nil {
		return nil, fmt.Errorf("create the sample %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return stored, nil
}

// isRefusal tells a verdict on an object from a failure of the server or of a webhook.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}
