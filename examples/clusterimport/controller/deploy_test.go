package controller

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const systemNamespace = name + "-system"

// deploy creates what config/kustomization.yaml lists, and returns the Deployment.
func deploy(t *testing.T) (*hub, *appsv1.Deployment) {
	h := newHub(t)
	if !h.server.Real() {
		t.Skip("needs RBAC and admission: set KUBEBUILDER_ASSETS")
	}
	read := func(file string) []byte {
		data, err := os.ReadFile(filepath.Join("..", "config", file))
		require.NoError(t, err)
		return data
	}
	var kustomization struct{ Resources []string }
	require.NoError(t, yaml.Unmarshal(read("kustomization.yaml"), &kustomization))
	for _, file := range kustomization.Resources {
		for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(read(file))); ; {
			obj := &unstructured.Unstructured{}
			err := documents.Decode(obj)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, file)
			require.NoError(t, h.Create(t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)), file)
		}
	}
	deployment := &appsv1.Deployment{}
	require.NoError(t, h.Get(t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, deployment))
	return h, deployment
}

func TestPodPassesRestrictedPodSecurity(t *testing.T) {
	h, deployment := deploy(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "shipped"}, Spec: deployment.Spec.Template.Spec}
	lax := pod.DeepCopy()
	h.create(pod)

	lax.Name, lax.Spec.SecurityContext = "lax", nil
	assert.ErrorContains(t, h.Create(t.Context(), lax), `violates PodSecurity "restricted`, "the namespace enforces the level")
}

// permission is one verb on one resource, in one namespace or in all.
type permission struct{ namespace, group, resource, verb string }

func (h *hub) shippedPermissions() []permission {
	var clusterRole rbacv1.ClusterRole
	var role rbacv1.Role
	require.NoError(h.t, h.Get(h.t.Context(), client.ObjectKey{Name: name}, &clusterRole))
	require.NoError(h.t, h.Get(h.t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, &role))
	var all []permission
	for namespace, rules := range map[string][]rbacv1.PolicyRule{"": clusterRole.Rules, systemNamespace: role.Rules} {
		for _, rule := range rules {
			require.Empty(h.t, rule.NonResourceURLs)
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						all = append(all, permission{namespace, group, resource, verb})
					}
				}
			}
		}
	}
	return all
}

func neededPermissions(requests testenv.Requests) []permission {
	needed := map[permission]bool{}
	for _, r := range requests {
		if r.Resource == "" {
			continue
		}
		p := permission{group: r.Group, resource: path.Join(r.Resource, r.Subresource), verb: r.Verb}
		if r.Namespace == systemNamespace {
			p.namespace = systemNamespace
		}
		needed[p] = true
		if r.Code == http.StatusCreated { // an apply that creates needs that verb too
			p.verb = "create"
			needed[p] = true
		}
	}
	return slices.Collect(maps.Keys(needed))
}

func TestShippedRBACIsEnoughAndNoWider(t *testing.T) {
	h, deployment := deploy(t)
	account := h.server.Config()
	account.Impersonate.UserName = "system:serviceaccount:" + systemNamespace + ":" + deployment.Spec.Template.Spec.ServiceAccountName
	operator, err := client.New(account, client.Options{Scheme: h.Scheme()})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		return operator.List(t.Context(), &corev1.SecretList{}) == nil &&
			operator.Create(t.Context(), &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "probe"}, InvolvedObject: corev1.ObjectReference{Namespace: systemNamespace}}, client.DryRunAll) == nil
	}, deadline, tick, "both bindings take effect")
	cfg, counter := testenv.Count(account)
	opts := Options{LeaderElect: true, LeaderElectionNamespace: systemNamespace}

	// A first installation, in which another writer wins a race for the status.
	var once sync.Once
	stop := h.run(intercept(cfg, func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, "/status") {
			once.Do(func() {
				const foreign = `{"status":{"conditions":[{"type":"Other","status":"True","reason":"Other","message":"","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`
				cluster := &v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "east"}}
				assert.NoError(t, h.Status().Patch(t.Context(), cluster, client.RawPatch(types.MergePatchType, []byte(foreign))))
			})
		}
		return 0
	}), opts)
	cluster := h.importCluster("east")
	require.Eventually(t, func() bool { return len(counter.Requests().For("events")) > 0 }, deadline, tick)
	stop()

	// An upgrade of the CRD, on a server too old to stream a list through a watch.
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "managedclusters." + v1alpha1.Group}}
	require.NoError(t, h.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`))))
	stop = h.run(intercept(cfg, func(req *http.Request) int {
		if req.URL.Query().Has("sendInitialEvents") {
			return http.StatusUnprocessableEntity
		}
		return 0
	}), opts)
	require.NoError(t, h.Delete(t.Context(), cluster))
	h.awaitGone(cluster)
	stop()

	for _, r := range counter.Requests() {
		assert.NotEqual(t, http.StatusForbidden, r.Code, r.String())
	}
	assert.ElementsMatch(t, h.shippedPermissions(), neededPermissions(counter.Requests()))

	other := metav1.ObjectMeta{Namespace: "east", Name: "other"}
	assert.True(t, apierrors.IsForbidden(operator.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: other})))
	assert.True(t, apierrors.IsForbidden(operator.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: other})))
	assert.True(t, apierrors.IsForbidden(operator.List(t.Context(), &corev1.ConfigMapList{})))
	assert.True(t, apierrors.IsForbidden(operator.Get(t.Context(), client.ObjectKey{Name: "others.example.com"}, crd)))
}
