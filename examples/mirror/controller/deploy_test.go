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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

const systemNamespace = name + "-system"

// deploy creates what config/kustomization.yaml lists, and returns the Deployment.
func deploy(t *testing.T) (*cluster, *appsv1.Deployment) {
	c := newCluster(t)
	if !c.server.Real() {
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
			require.NoError(t, c.Create(t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)), file)
		}
	}
	deployment := &appsv1.Deployment{}
	require.NoError(t, c.Get(t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, deployment))
	return c, deployment
}

func TestPodPassesRestrictedPodSecurity(t *testing.T) {
	c, deployment := deploy(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "shipped"}, Spec: deployment.Spec.Template.Spec}
	lax := pod.DeepCopy()
	c.create(pod)

	lax.Name, lax.Spec.SecurityContext = "lax", nil
	assert.ErrorContains(t, c.Create(t.Context(), lax), `violates PodSecurity "restricted`, "the namespace enforces the level")
}

// permission is one verb on one resource, in one namespace or in all.
type permission struct{ namespace, group, resource, verb string }

func (c *cluster) shippedPermissions() []permission {
	var clusterRole rbacv1.ClusterRole
	var role rbacv1.Role
	require.NoError(c.t, c.Get(c.t.Context(), client.ObjectKey{Name: name}, &clusterRole))
	require.NoError(c.t, c.Get(c.t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, &role))
	var all []permission
	for namespace, rules := range map[string][]rbacv1.PolicyRule{"": clusterRole.Rules, systemNamespace: role.Rules} {
		for _, rule := range rules {
			require.Empty(c.t, rule.NonResourceURLs)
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
	}
	return slices.Collect(maps.Keys(needed))
}

func TestShippedRBACIsEnoughAndNoWider(t *testing.T) {
	c, deployment := deploy(t)
	account := c.server.Config()
	account.Impersonate.UserName = "system:serviceaccount:" + systemNamespace + ":" + deployment.Spec.Template.Spec.ServiceAccountName
	operator, err := client.New(account, client.Options{Scheme: c.Scheme()})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		return operator.List(t.Context(), &corev1.SecretList{}) == nil &&
			operator.Create(t.Context(), &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "probe"}, InvolvedObject: corev1.ObjectReference{Namespace: systemNamespace}}, client.DryRunAll) == nil
	}, deadline, tick, "both bindings take effect")
	cfg, counter := testenv.Count(account)
	opts := Options{LeaderElect: true, LeaderElectionNamespace: systemNamespace}

	// A first installation, in which another writer wins a race for the status.
	var once sync.Once
	stop := c.run(intercept(cfg, func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, "/status") {
			once.Do(func() {
				const foreign = `{"status":{"conditions":[{"type":"Other","status":"True","reason":"Other","message":"","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`
				assert.NoError(t, c.Status().Patch(t.Context(), mirror(), client.RawPatch(types.MergePatchType, []byte(foreign))))
			})
		}
		return 0
	}), opts)
	c.create(mirror("a"))
	c.await("Copied", values{"a": "one"})
	require.NoError(t, c.Update(t.Context(), secret("default", "two")))
	c.await("Copied", values{"a": "two"})
	c.tamper()
	stop()

	// A restart, on a server too old to stream a list through a watch.
	stop = c.run(intercept(cfg, func(req *http.Request) int {
		if req.URL.Query().Has("sendInitialEvents") {
			return http.StatusUnprocessableEntity
		}
		return 0
	}), opts)
	require.NoError(t, c.Delete(t.Context(), mirror()))
	c.await("", values{})
	c.tamper()
	stop()

	for _, r := range counter.Requests() {
		assert.NotEqual(t, http.StatusForbidden, r.Code, r.String())
	}
	// The recorder patches an Event only when the same one is repeated.
	repeatedEvent := permission{group: "events.k8s.io", resource: "events", verb: "patch"}
	needed := slices.DeleteFunc(neededPermissions(counter.Requests()), func(p permission) bool { return p == repeatedEvent })
	assert.ElementsMatch(t, c.shippedPermissions(), append(needed, repeatedEvent))
	assert.True(t, apierrors.IsForbidden(operator.Get(t.Context(), client.ObjectKey{Name: "others.example.com"}, crd())))
}
