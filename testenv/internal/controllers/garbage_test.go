package controllers

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/testenv/internal/embedded"
)

func TestAStaleSnapshotDeletesNothingThatIsWanted(t *testing.T) {
	ctx := t.Context()
	cfg, stop, err := embedded.Start(ctx, embedded.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()
	m, err := New(ctx, cfg, Options{GarbageCollection: true})
	require.NoError(t, err)
	c := m.cluster.typed
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner"}}
	child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "child"}}
	require.NoError(t, c.Create(ctx, owner))
	require.NoError(t, controllerutil.SetOwnerReference(owner, child, c.Scheme()))
	require.NoError(t, c.Create(ctx, child))
	stale, err := m.cluster.snapshot(ctx)
	require.NoError(t, err)
	stale.objects = slices.DeleteFunc(stale.objects, func(o object) bool { return o.UID == owner.UID })
	actions := m.plan(stale)
	require.Len(t, actions, 1)

	require.NoError(t, m.run(ctx, actions...))
	require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(child), child), "its owner exists")

	child.OwnerReferences = nil
	require.NoError(t, c.Update(ctx, child))
	require.NoError(t, c.Delete(ctx, owner))
	require.Error(t, m.run(ctx, actions...))
	require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(child), child), "it was released")
}

func TestAnOwnerInAVersionThatIsNotServedIsNotTakenForGone(t *testing.T) {
	ctx := t.Context()
	cfg, stop, err := embedded.Start(ctx, embedded.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()
	c, err := newCluster(ctx, cfg, func(kind) bool { return true })
	require.NoError(t, err)
	owner := object{kind{resource: schema.GroupVersionResource{Group: "example.com", Version: "v2", Resource: "owners"}}, &metav1.ObjectMeta{Name: "a"}}
	gone, err := c.isGone(ctx, owner)
	require.NoError(t, err)
	require.True(t, gone, "it has no CRD")

	_, err = c.crds.ApiextensionsV1().CustomResourceDefinitions().Create(ctx, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "owners.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Owner", Plural: "owners"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	gone, err = c.isGone(ctx, owner)
	require.Error(t, err)
	require.False(t, gone)
}
