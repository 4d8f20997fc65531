package controller

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const systemNamespace = name + "-system"

// deploy creates what config/kustomization.yaml lists, and returns the Deployment.
func deploy(t *testing.T, c client.Client) *appsv1.Deployment {
	read := func(file string) []byte {
		data, err := os.ReadFile(filepath.Join("..", "config", file))
		require.NoError(t, err)
		return data
	}
	var kustomization struct{ Resources []string }
	require.NoError(t, yaml.Unmarshal(read("kustomization.yaml"), &kustomization))
	for _, file := range kustomization.Resources {
		for document := range strings.SplitSeq(strings.TrimPrefix(string(read(file)), "---\n"), "---\n") {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(document), &obj.Object), file)
			require.NoError(t, c.Create(t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)), file)
		}
	}
	deployment := &appsv1.Deployment{}
	require.NoError(t, c.Get(t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, deployment))
	return deployment
}

// serviceAccount deploys the operator, and returns a config with its rights. Only
// a kube-apiserver enforces them.
func serviceAccount(t *testing.T, server *testenv.Server) *rest.Config {
	cfg, deployment := server.Config(), deploy(t, server.Client())
	if !server.Real() {
		return cfg
	}
	cfg.Impersonate.UserName = "system:serviceaccount:" + systemNamespace + ":" + deployment.Spec.Template.Spec.ServiceAccountName
	operator, err := client.New(cfg, client.Options{Scheme: newScheme()})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		return operator.List(t.Context(), &corev1.SecretList{}) == nil &&
			apierrors.IsNotFound(operator.Get(t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, &coordinationv1.Lease{}))
	}, deadline, tick, "both bindings take effect")
	assert.True(t, apierrors.IsForbidden(operator.Get(t.Context(), client.ObjectKey{Name: "others.example.com"}, crd())))
	return cfg
}

// raceForStatus has another writer change the status of obj just before the operator first does.
func raceForStatus(t *testing.T, cfg *rest.Config, c client.Client, obj client.Object) *rest.Config {
	const foreign = `{"status":{"conditions":[{"type":"Other","status":"True","reason":"Other","message":"","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`
	var once sync.Once
	return intercept(cfg, func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, "/status") {
			once.Do(func() {
				assert.NoError(t, c.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(foreign))))
			})
		}
		return 0
	})
}

func TestPodsPassRestrictedPodSecurity(t *testing.T) {
	if !shared.Real() {
		t.Skip("needs admission: set KUBEBUILDER_ASSETS")
	}
	t.Parallel()
	c := shared.Client()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "shipped"}, Spec: deploy(t, c).Spec.Template.Spec}
	lax := pod.DeepCopy()
	require.NoError(t, c.Create(t.Context(), pod))
	bus := native("a")
	bus.Spec.Native.Replicas = 1
	require.NoError(t, c.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "nats"}, Spec: natsPod(bus)}))

	lax.Name, lax.Spec.SecurityContext = "lax", nil
	assert.ErrorContains(t, c.Create(t.Context(), lax), `violates PodSecurity "restricted`, "the namespace enforces the level")
}

func crd() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "eventbuses." + v1alpha1.Group}}
}

// editCRD removes the printer columns.
func editCRD(t *testing.T, c client.Client) {
	patch := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`))
	require.NoError(t, c.Patch(t.Context(), crd(), patch))
}

// hasEvents reports whether both the election and a reconcile have sent an Event.
func hasEvents(counter *testenv.Counter) bool {
	groups := map[string]bool{}
	for _, r := range counter.Requests().For("events") {
		groups[r.Group] = true
	}
	return len(groups) == 2
}

// The test does all that needs a right, on a server without the CRD. When you add
// an RBAC marker, add what needs it here.
func TestShippedRBACIsEnoughAndNoWider(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testenv.NewWith(t, testenv.Options{Scheme: newScheme()}))
	cfg, counter := testenv.Count(serviceAccount(t, c.server))
	flags := app.Flags{LeaderElect: true, LeaderElectionNamespace: systemNamespace}

	stop := c.run(raceForStatus(t, cfg, c, native("a")), flags)
	c.await(c.create(native("a")))
	c.await(c.isReady("a"))
	for _, child := range []client.Object{secretOf("a"), serviceOf("a"), serversOf("a")} {
		c.do(c.patch(child, `{"metadata":{"labels":null}}`))
		c.await(c.get(child), holds("the label is back", func() bool { return len(child.GetLabels()) > 0 }))
	}
	c.do(c.create(class("disk", true)), c.create(withStorage("b", "disk")))
	c.await(c.isReady("b"))
	c.do(c.patch(native("b"), resize("2Gi")))
	c.await(c.isReady("b"))
	c.await(holds("the election and the bus have their Events", func() bool { return hasEvents(counter) }))
	stop()

	// An upgrade of both CRDs.
	editCRD(t, c.server.Client())
	subscribers := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("subscribers." + v1alpha1.Group)}
	c.do(c.jsonPatch(subscribers, `[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`))
	stop = c.run(cfg, flags)
	c.do(c.delete(native("a")))
	c.await(c.isGone(native("a")))
	stop()

	// The recorder patches an Event only when the same one is repeated.
	require.NoError(t, testenv.RBAC{Manifests: testenv.Paths("../config/rbac"), MayBeUnused: []string{"patch events.events.k8s.io"}}.Check(counter))
}
