package testenv_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// edited returns a file of testdata with old replaced.
func edited(t *testing.T, file, old, replacement string) *testenv.Manifests {
	t.Helper()
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	require.Contains(t, string(text), old)
	return testenv.FS(fstest.MapFS{file: {Data: []byte(strings.Replace(string(text), old, replacement, 1))}})
}

func testRBAC(t *testing.T, server *testenv.Server) {
	ctx := t.Context()
	cfg, counter := testenv.Count(server.Config())
	if server.Real() { // which must agree that nothing is missing
		text, err := os.ReadFile("testdata/rbac/roles.yaml")
		require.NoError(t, err)
		for doc := range strings.SplitSeq(string(text), "---\n") {
			require.NoError(t, server.Client().Create(ctx, parse(t, doc)))
		}
		cfg.Impersonate.UserName = "system:serviceaccount:default:operator"
	}
	c := newClient(t, cfg)
	testenv.WaitGone(t, c, &coordinationv1.Lease{ObjectMeta: named("lease")})
	counter.Reset()
	informers, err := cache.New(cfg, cache.Options{})
	require.NoError(t, err)
	testenv.Run(t, informers.Start)
	require.True(t, informers.WaitForCacheSync(ctx))
	require.NoError(t, informers.List(ctx, &corev1.ConfigMapList{}))
	require.Eventually(t, func() bool { return len(counter.Requests().For("configmaps")) > len(counter.Requests().Reads()) }, time.Minute, time.Millisecond)
	require.NoError(t, c.List(ctx, &corev1.SecretList{}, client.MatchingFields{"metadata.name": "token"}))
	d := deployment("default", "applied")
	d.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	body, err := yaml.Marshal(d)
	require.NoError(t, err)
	require.NoError(t, c.Patch(ctx, d, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner("test")))
	require.NoError(t, c.Status().Update(ctx, d))

	require.NoError(t, testenv.RBAC{Manifests: testenv.Paths("testdata/rbac")}.Check(counter))

	const missing = "missing: no role allows the request to "
	for _, test := range []struct{ old, replacement, want string }{
		{"[list, watch]", "[watch]", missing + "list configmaps"},
		{"[list, watch]", "[list]", missing + "watch configmaps"},
		{"[create, patch]", "[patch]", missing + "create deployments.apps named applied in namespace default"},
		{"deployments/status", "deployments/scale", missing + "update deployments.apps/status named applied in namespace default\nunused: ClusterRole operator allows update deployments.apps/scale"},
		{"[token]", "[token, other]", "unused: ClusterRole operator allows list secrets named other"},
		{"[get]", "[get, delete]", "unused: Role election allows delete leases.coordination.k8s.io in namespace default"},
		{"name: election, namespace: default", "name: election, namespace: other", missing + "get leases.coordination.k8s.io named lease in namespace default"},
	} {
		err := testenv.RBAC{Manifests: edited(t, "rbac/roles.yaml", test.old, test.replacement)}.Check(counter)
		require.EqualError(t, err, "the roles do not match the requests:\n"+test.want)
	}

	wide := testenv.RBAC{Manifests: edited(t, "rbac/roles.yaml", "[get]", "[get, delete]"), ServiceAccount: "operator", MayBeUnused: []string{"delete leases.coordination.k8s.io"}}
	require.NoError(t, wide.Check(counter))
	wide.MayBeUnused = append(wide.MayBeUnused, "get pods")
	require.ErrorContains(t, wide.Check(counter), `no role allows "get pods"`)
	wide.ServiceAccount = "other"
	require.ErrorContains(t, wide.Check(counter), "found no role")
	require.ErrorContains(t, testenv.RBAC{Manifests: edited(t, "rbac/roles.yaml", "verbs", "verb")}.Check(counter), `rbac/roles.yaml, document 1: unknown field "rules[0].verb"`)
}
