package main

import (
	"context"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// withOnly returns a release whose CRD has just one of the versions in crd.yaml.
func withOnly(t *testing.T, name string, version int) release {
	var crd apiextensionsv1.CustomResourceDefinition
	text, err := crds.ReadFile("crd.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &crd))
	crd.Spec.Versions = crd.Spec.Versions[version : version+1]
	crd.Spec.Versions[0].Storage = true
	text, err = yaml.Marshal(crd)
	require.NoError(t, err)
	return release{name, fstest.MapFS{"crd.yaml": {Data: text}}, crd.Spec.Versions[0].Name}
}

func TestAUserKeepsItsPasswordWhileAVersionIsAddedAndTheOldOneRemoved(t *testing.T) {
	t.Parallel()
	first := withOnly(t, "v0.1.0", 0)
	server := testenv.NewWith(t, testenv.Options{CRDs: testenv.FS(first.crds), Scheme: newScheme(first.version)})
	c, db := server.Client(), newFakeServer(t, server.Client())
	for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, db.adminSecret(), alice()} {
		require.NoError(t, c.Create(t.Context(), obj))
	}

	secret, passwords, stop := &corev1.Secret{ObjectMeta: named("alice")}, map[string]bool{}, func() {}
	for _, r := range []release{first, {"v0.2.0", crds, "v1"}, withOnly(t, "v0.3.0", 1)} {
		stop()
		stop = testenv.Run(t, func(ctx context.Context) error { return run(ctx, server.Config(), r) })
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var err error
			c, err = client.NewWithWatch(server.Config(), client.Options{Scheme: newScheme(r.version)})
			require.NoError(t, err)
			require.NoError(t, c.Patch(context.Background(), alice(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"database":"`+r.name+`"}}`))))
		}, time.Minute, 50*time.Millisecond)
		testenv.WaitFor(t, c, alice(), func(u *DatabaseUser) bool {
			return status.IsTrue(u, status.Ready) && u.Status.ObservedGeneration == u.Generation
		})
		require.NoError(t, db.letsAliceIn(r.name)(t.Context()))
		require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
		assert.Equal(t, "db.example.com/"+r.version, secret.OwnerReferences[0].APIVersion)
		passwords[string(secret.Data["password"])] = true
	}
	assert.Len(t, passwords, 1)

	require.NoError(t, c.Delete(t.Context(), db.adminSecret()))
	require.NoError(t, c.Delete(t.Context(), alice()))
	testenv.WaitGone(t, c, secret)
	testenv.WaitGone(t, c, db.adminSecret())
	assert.NoError(t, db.isEmpty(t.Context()))
}
